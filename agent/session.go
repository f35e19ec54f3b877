package agent

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/warren-rde/warren/internal/tunnel"
)

// leaveTimeout is how long open streams may go on when the agent stops.
const leaveTimeout = 2 * time.Second

// A session is one connection to a gateway. An agent has one that takes new
// streams, and keeps older ones for as long as streams remain on them.
type session struct {
	agent   *Agent
	tunnel  *tunnel.Session
	control *tunnel.AgentControl
	first   tunnel.GatewayState // the gateway's first message
	token   string              // the token that the gateway accepted

	// usable ends when the agent stops, or when replace is called with the reason to connect anew.
	usable  context.Context
	replace context.CancelCauseFunc

	mu    sync.Mutex
	state tunnel.AgentState
}

// serve returns when the session and all its streams have ended.
func (s *session) serve(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	defer s.tunnel.Close()

	s.tunnel.OnSilence(func(silent bool) {
		if silent {
			s.replace(errors.New("the gateway has gone quiet"))
		}
	})
	s.agent.ports.Set(s.first.Services)
	workers.Go(s.receiveStates)
	workers.Go(func() { s.sendStates(ctx) })
	for {
		stream, err := s.tunnel.Accept()
		if err != nil {
			s.replace(errors.New("the connection ended: " + describeError(err)))
			return
		}
		workers.Go(func() { s.agent.serveStream(stream) })
	}
}

func (a *Agent) serveStream(stream *tunnel.Stream) {
	if a.config.OnConnection != nil {
		a.config.OnConnection()
	}
	a.activity.Opened(stream)
	defer a.activity.Closed(stream)
	a.ports.Serve(stream)
}

// receiveStates passes each message from the gateway to the agent's parts.
func (s *session) receiveStates() {
	a, standby := s.agent, false
	for state, err := s.first, error(nil); err == nil; state, err = s.control.Receive() {
		if s.leaving() {
			continue // Only the newer session's messages count.
		}
		a.ports.Finder.Update(state)
		a.ports.Set(state.Services)
		if a.keys != nil {
			a.keys.Update(state, s.token)
		}
		a.sleep.Submit(state.Sleep)
		if state.Draining {
			s.replace(errors.New("the gateway is shutting down"))
		}
		if state.Standby && !standby {
			a.log.Warn("standing by: another agent has connected for this workload, and serves it until it leaves")
		} else if standby && !state.Standby {
			a.log.Info("serving again: the other agent has left")
		}
		standby = state.Standby
	}
}

// sendStates tells the gateway which services are up and whether they are in use.
// It leaves the session when ctx ends.
func (s *session) sendStates(ctx context.Context) {
	for {
		readiness, readinessChanged := s.agent.ports.Readiness()
		sleep, sleepChanged := s.agent.sleep.Report()
		found, foundChanged := s.agent.ports.Finder.Report()
		workspace, workspaceChanged := s.agent.workspace.State()
		s.updateState(func(state *tunnel.AgentState) {
			state.Services, state.Sleep, state.Ports, state.Setup = readiness, sleep, found, workspace.Setup
		})
		select {
		case <-foundChanged:
		case <-workspaceChanged:
		case <-readinessChanged:
		case <-sleepChanged:
		case <-s.tunnel.Done():
			return
		case <-ctx.Done():
			s.leave()
			select {
			case <-s.tunnel.Done():
			case <-time.After(leaveTimeout):
				s.tunnel.Close()
			}
			return
		}
	}
}

// updateState changes the agent's state and sends it to the gateway.
func (s *session) updateState(change func(*tunnel.AgentState)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.state)
	s.control.Send(s.state)
}

// leave asks the gateway to close the session once its streams have ended. Only
// the gateway can know that no new stream is on its way.
func (s *session) leave() {
	s.updateState(func(state *tunnel.AgentState) { state.Leaving = true })
}

func (s *session) leaving() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.Leaving
}
