package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/agent/internal/sharedir"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/notify"
	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// maxQueued bounds the messages that wait for a workspace that does not read.
	maxQueued = 128
	// maxCalls bounds the calls that are under way.
	maxCalls    = 2
	callTimeout = 30 * time.Second
)

// ServerConfig describes a Server.
type ServerConfig struct {
	// Dir is the share directory, which the workload must be unable to write.
	Dir string
	// Call makes a request of the control plane with the agent's token.
	Call func(ctx context.Context, method, path string, body []byte) (status int, answer []byte, err error)
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// State is what the agent knows of warren-workspace. Its text is printable and bounded.
type State struct {
	// Up says that warren-workspace is connected.
	Up bool
	// Setup is nil while the link is down, and for a workload that has no setup.
	Setup *setup.Status
	// Ports stay as they were while the link is down.
	Ports []setup.PortAttribute
	// Terminals is how many are open.
	Terminals int
	// Inputs grows when someone types in a terminal, about once a second. It never shrinks.
	Inputs uint64
}

// A Server is the agent's end of the link.
type Server struct {
	config   ServerConfig
	listener net.Listener
	// These pace a hostile workspace across all its connections.
	messages, calls *rate.Limiter
	logs            rate.Sometimes

	mu    notify.Mutex
	peer  *peer // nil while nobody is connected
	state State
	// wasUp says that the link has ever been up, and usedCPU is what UsedCPU will return.
	wasUp   bool
	usedCPU time.Duration
}

// A peer is a connection that has been let in.
type peer struct {
	conn   *net.UnixConn
	uid    int
	queue  chan outgoing
	inputs uint64 // as last reported; guarded by Server.mu
	// cpuMicros is likewise, and nil before the first.
	cpuMicros *int64
}

type outgoing struct {
	message toWorkspace
	file    *os.File // may be nil
}

// Listen opens the socket in the share directory.
func Listen(config ServerConfig) (*Server, error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	listener, err := sharedir.Listen(filepath.Join(config.Dir, socketName))
	if err != nil {
		return nil, fmt.Errorf("opening the socket for warren-workspace: %w", err)
	}
	return &Server{
		config: config, listener: listener,
		messages: rate.NewLimiter(50, 100), calls: rate.NewLimiter(1, 10), logs: rate.Sometimes{First: 5, Interval: time.Minute},
	}, nil
}

// State returns the current state, which the caller must not modify, and a channel that is
// closed when it may have changed.
func (s *Server) State() (State, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state, s.mu.Changed()
}

// Notify shows text on the workspace's open terminals, if the link is up. It does not block.
func (s *Server) Notify(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.peer != nil {
		s.peer.send(outgoing{message: toWorkspace{Notice: strings.ToValidUTF8(text[:min(len(text), maxNotice)], "")}})
	}
}

// DialSSH waits until the link is up, and returns a connection to the workspace's SSH server.
func (s *Server) DialSSH(ctx context.Context) (conn net.Conn, err error) {
	errWait := s.mu.Await(ctx, func() bool {
		if !s.state.Up {
			return false
		}
		var theirs *os.File
		if conn, theirs, err = socketPair(); err == nil && !s.peer.send(outgoing{toWorkspace{SSH: true}, theirs}) {
			conn.Close()
			theirs.Close()
			conn, err = nil, errors.New("warren-workspace is not taking its connections")
		}
		return true
	})
	return conn, cmp.Or(errWait, err)
}

// Run serves the link until ctx ends.
func (s *Server) Run(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	defer s.listener.Close()
	defer context.AfterFunc(ctx, func() { s.listener.Close() })()
	// This has a limiter of its own, so that refused processes cannot slow the one that is let in.
	accepts := rate.NewLimiter(200, 200)
	for accepts.Wait(ctx) == nil {
		conn, err := s.listener.Accept()
		if err != nil { // Either ctx has ended, or descriptors have run out.
			backoff.Sleep(ctx, 100*time.Millisecond)
			continue
		}
		p := &peer{conn: conn.(*net.UnixConn)}
		if err := s.admit(p); err != nil {
			s.logs.Do(func() { s.config.Logger.Warn("refused a connection to the link", "reason", err) })
			_, _ = conn.Write(encode(toWorkspace{Refused: err.Error()})) // A new socket has room for it.
			conn.Close()
			continue
		}
		workers.Go(func() { s.serve(ctx, p) })
	}
}

// admit makes p the peer, or says why it may not be.
func (s *Server) admit(p *peer) (err error) {
	if p.uid, err = peerUID(p.conn); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Root displaces another user, who may have been quicker than warren-workspace.
	if s.peer != nil && (p.uid != 0 || s.peer.uid == 0) {
		return errors.New("another process holds the link")
	}
	if err := pin(s.config.Dir, p.uid); err != nil {
		return err
	}
	if s.peer != nil {
		s.peer.conn.Close()
	}
	p.queue = make(chan outgoing, maxQueued)
	s.setPeerLocked(p)
	return nil
}

func (s *Server) setPeerLocked(p *peer) {
	s.peer, s.state = p, State{Ports: s.state.Ports, Inputs: s.state.Inputs}
	s.mu.Broadcast()
}

func (s *Server) serve(ctx context.Context, p *peer) {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { p.conn.Close() })
	var writer, calls sync.WaitGroup
	writer.Go(p.write)

	slots := make(chan struct{}, maxCalls)
	err := readMessages(p.conn, maxToAgent, func(message toAgent) error {
		if message.Report != nil {
			s.setReport(p, *message.Report)
		}
		if message.CPUMicros != nil {
			s.addCPU(p, *message.CPUMicros)
		}
		if message.Call != nil {
			slots <- struct{}{}
			calls.Go(func() {
				defer func() { <-slots }()
				p.send(outgoing{message: toWorkspace{Answer: s.call(ctx, p, *message.Call)}})
			})
		}
		return s.messages.Wait(ctx)
	})
	if ctx.Err() == nil {
		s.logs.Do(func() {
			s.config.Logger.Info("warren-workspace has disconnected", "reason", tunnel.Printable(err.Error(), maxStatus))
		})
	}

	s.mu.Lock()
	if s.peer == p {
		s.setPeerLocked(nil)
	}
	s.mu.Unlock()
	cancel()
	calls.Wait()
	close(p.queue) // Nothing else can reach p now.
	writer.Wait()
}

func (s *Server) setReport(p *peer, r report) {
	r = r.bounded()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.peer != p {
		return
	}
	next := State{Up: true, Setup: r.Setup, Ports: r.Ports, Terminals: r.Terminals, Inputs: s.state.Inputs}
	if s.state.Up && r.Inputs != p.inputs {
		next.Inputs++
	}
	s.state, s.wasUp, p.inputs = next, true, r.Inputs
	s.mu.Broadcast()
}

// bounded returns a copy of r that is within the limits, and fit to be shown.
func (r report) bounded() (out report) {
	out.Terminals, out.Inputs = max(r.Terminals, 0), r.Inputs
	if r.Setup != nil {
		out.Setup = &setup.Status{State: r.Setup.State, Message: tunnel.Printable(r.Setup.Message, maxStatus), Rebuild: tunnel.Printable(r.Setup.Rebuild, maxStatus)}
		if !slices.Contains([]setup.State{setup.NeedsKey, setup.Failed, setup.Done}, r.Setup.State) {
			out.Setup.State = setup.Running
		}
	}
	for _, port := range r.Ports {
		if port.From <= port.To && len(out.Ports) < maxPorts {
			port.Label = tunnel.Printable(port.Label, maxLabel)
			out.Ports = append(out.Ports, port)
		}
	}
	return out
}

// call lends the agent's token to two requests, and to no other.
func (s *Server) call(ctx context.Context, p *peer, c call) *answer {
	var method string
	switch {
	case c.User != nil && (p.uid == 0 || p.uid == *c.User):
		if err := writePin(s.config.Dir, *c.User); err != nil {
			return &answer{ID: c.ID, Status: http.StatusInternalServerError, Error: err.Error()}
		}
		return &answer{ID: c.ID, Status: http.StatusOK}
	case c.Path == setup.SecretsPath:
		method, c.Body = http.MethodGet, nil
	case c.Path == setup.PlanPath && len(c.Body) <= setup.MaxPlan:
		method = http.MethodPut
	default:
		return &answer{ID: c.ID, Status: http.StatusForbidden, Error: "the agent does not make this call"}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	a, err := &answer{ID: c.ID}, s.calls.Wait(ctx)
	if err == nil {
		a.Status, a.Body, err = s.config.Call(ctx, method, c.Path, c.Body)
	}
	if err != nil {
		a.Error = err.Error()
	}
	return a
}

// send queues a message, and reports whether there was room. Answers can be large, so they have
// less room, and a workspace that does not read them loses the link.
func (p *peer) send(out outgoing) bool {
	if out.message.Answer != nil && len(out.message.Answer.Body)*len(p.queue) > 2*MaxAnswer {
		p.conn.Close()
		return false
	}
	select {
	case p.queue <- out:
		return true
	default:
		return false
	}
}

// write has no deadline, because a frozen workspace reads nothing for days.
func (p *peer) write() {
	for out := range p.queue {
		if err := writeWithFile(p.conn, encode(out.message), out.file); err != nil {
			p.conn.Close()
		}
		if out.file != nil {
			out.file.Close()
		}
	}
}
