package agent

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/warren-rde/warren/internal/tunnel"
)

// A link is one connection to a gateway. An agent has one that takes new
// streams, and older ones for as long as streams remain on them.
type link struct {
	log      *slog.Logger
	services *services
	sleeper  *sleeper
	keys     *keyFile
	session  *tunnel.Session
	control  *tunnel.AgentControl
	first    tunnel.GatewayState
	// token is the one that was accepted.
	token string

	// unfit is closed, with whyUnfit set, when the link should be replaced.
	unfit     chan struct{}
	unfitOnce sync.Once
	whyUnfit  string

	mu    sync.Mutex
	state tunnel.AgentState
}

func (l *link) replace(why string) {
	l.unfitOnce.Do(func() {
		l.whyUnfit = why
		close(l.unfit)
	})
}

// tell changes what the gateway knows of this agent.
func (l *link) tell(change func(*tunnel.AgentState)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.state)
	l.control.Send(l.state)
}

// leave has the gateway close the link once its streams have ended. Only the
// gateway can know that no new one is on its way.
func (l *link) leave() {
	l.tell(func(s *tunnel.AgentState) { s.Leaving = true })
}

func (l *link) leaving() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state.Leaving
}

// serve returns when the session and all its streams have ended.
func (l *link) serve(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	defer l.session.Close()

	l.session.OnSilence(func(silent bool) {
		if silent {
			l.replace("the gateway has gone quiet")
		}
	})
	l.services.set(l.first.Services)
	workers.Go(l.follow)
	workers.Go(func() { l.report(ctx) })
	for {
		stream, err := l.session.Accept()
		if err != nil {
			l.replace("the connection ended: " + explain(err))
			return
		}
		workers.Go(func() { l.services.serve(stream) })
	}
}

// follow acts on what the gateway says.
func (l *link) follow() {
	standby := false
	for state, err := l.first, error(nil); err == nil; state, err = l.control.Receive() {
		if l.leaving() {
			continue // The newer link has the last word.
		}
		l.services.set(state.Services)
		l.keys.take(state, l.token)
		l.sleeper.take(*cmp.Or(state.Sleep, &neverSlept))
		if state.Draining {
			l.replace("the gateway is shutting down")
		}
		if state.Standby && !standby {
			l.log.Warn("standing by: another agent has connected for this workload, and serves it until it leaves")
		} else if standby && !state.Standby {
			l.log.Info("serving again: the other agent has left")
		}
		standby = state.Standby
	}
}

// report tells the gateway which services are up and whether they are in use, and
// leaves when ctx ends.
func (l *link) report(ctx context.Context) {
	for {
		readiness, changed := l.services.readiness()
		sleep, stirred := l.sleeper.report()
		l.tell(func(s *tunnel.AgentState) { s.Services, s.Sleep = readiness, sleep })
		select {
		case <-changed:
		case <-stirred:
		case <-l.session.Done():
			return
		case <-ctx.Done():
			l.leave()
			select {
			case <-l.session.Done():
			case <-time.After(leaveTimeout):
				l.session.Close()
			}
			return
		}
	}
}
