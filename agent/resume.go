package agent

import (
	"context"
	"slices"
	"time"

	"github.com/warren-rde/warren/internal/dial"
	"github.com/warren-rde/warren/internal/notify"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// farewellTimeout is how long a stopping agent's last signals get to leave.
	farewellTimeout = 400 * time.Millisecond
	// lostReportTime is how long a session is reported as lost. By then its gateway has noticed by itself.
	lostReportTime = 10 * time.Second
)

// giveUp has the session replaced, and its resumable connections moved to other paths.
func (s *session) giveUp(reason error) {
	s.tunnel.DetachPaths()
	if s.agent.resumable.Len() > 0 {
		s.agent.lost.add(s.first.Session)
	}
	s.replace(reason)
}

// watchRoute gives the session up if this machine moves to another network, or sleeps.
func (s *session) watchRoute() {
	if s.agent.config.ServerSocket != "" || dial.IsLoopback(s.agent.dialer.server) {
		return
	}
	if err := dial.WatchRoute(s.tunnel.RemoteAddr(), nil, s.tunnel.Done()); err != nil {
		s.giveUp(err)
	}
}

// endResumable ends the resumable connections once the agent has stopped and their time is up.
// Their other ends would otherwise wait for it to come back.
func (a *Agent) endResumable(ctx context.Context) {
	<-ctx.Done()
	for deadline := time.Now().Add(leaveTimeout); a.resumable.Len() > a.resumable.Detached.Len() && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	a.resumable.Close()
}

// lostSessions are those that the agent has lately given up. Their gateways may still take them for working.
type lostSessions struct {
	mu  notify.Mutex
	ids []string // replaced, never modified
}

func (l *lostSessions) add(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if id == "" || slices.Contains(l.ids, id) {
		return
	}
	l.ids = slices.Concat(l.ids[max(len(l.ids)-tunnel.MaxLost+1, 0):], []string{id})
	l.mu.Broadcast()
	time.AfterFunc(lostReportTime, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.ids = slices.DeleteFunc(slices.Clone(l.ids), func(other string) bool { return other == id })
	})
}

func (l *lostSessions) report() (ids []string, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ids, l.mu.Changed()
}
