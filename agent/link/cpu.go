package link

import (
	"context"
	"errors"
	"net"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/setup"
)

// The workspace reports its container's processor time, so that the agent need not see its processes.
// With those shared, the workload could signal the agent, and perhaps read its token.
const (
	cpuInterval = time.Second
	// cpuStep keeps an idle workspace from waking the agent.
	cpuStep = 5 * time.Millisecond
)

// sendCPU sends the container's total at once, and returns a function that sends it as it grows.
func (c *Client) sendCPU(conn net.Conn) (follow func(context.Context)) {
	sent := -cpuStep
	send := func() {
		if total, err := c.config.CPU(); err == nil && total-sent >= cpuStep {
			sent = total
			_, _ = conn.Write(encode(toAgent{CPUMicros: new(total.Microseconds())})) // The reader finds a broken link.
		}
	}
	if c.config.CPU == nil {
		return func(context.Context) {}
	}
	send()
	return func(ctx context.Context) {
		for backoff.Sleep(ctx, cpuInterval) {
			send()
		}
	}
}

func (s *Server) addCPU(p *peer, micros int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.cpuMicros != nil {
		s.usedCPU += time.Duration(min(max(micros-*p.cpuMicros, 0), time.Hour.Microseconds())) * time.Microsecond
	}
	p.cpuMicros = &micros
}

// UsedCPU returns the processor time that the workload's container has used since the last call.
// It returns errors.ErrUnsupported if that container has no warren-workspace.
func (s *Server) UsedCPU() (time.Duration, error) {
	_, errProgram := os.Stat(filepath.Join(s.config.Dir, path.Base(setup.Program)))
	s.mu.Lock()
	defer s.mu.Unlock()
	used := s.usedCPU
	s.usedCPU = 0
	switch {
	case s.state.Up && s.peer.cpuMicros == nil:
		return 0, errors.New("warren-workspace cannot read its container's cgroup")
	case s.state.Up:
		return used, nil
	case s.wasUp:
		return 0, errors.New("warren-workspace is not running")
	case errProgram != nil:
		return 0, errors.ErrUnsupported
	}
	return 0, nil // The container has not started yet.
}
