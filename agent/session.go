package agent

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/warren-rde/warren/internal/tunnel"
)

// leaveTimeout is how long open streams may go on when the agent stops.
const leaveTimeout = 1500 * time.Millisecond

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

// serve returns when the session has ended.
func (s *session) serve(ctx context.Context) {
	var workers sync.WaitGroup
	defer workers.Wait()
	defer s.tunnel.Close()

	s.tunnel.OnSilence(func(silent bool) {
		if silent {
			s.giveUp(errors.New("the gateway has gone quiet"))
		}
	})
	s.agent.resumable.Detached.ShareBudget(s.tunnel)
	workers.Go(s.watchRoute)
	s.agent.ports.Set(s.first.Services)
	workers.Go(s.receiveStates)
	workers.Go(func() { s.sendStates(ctx) })
	for {
		stream, err := s.tunnel.Accept()
		if err != nil {
			s.giveUp(errors.New("the connection ended: " + describeError(err)))
			return
		}
		s.agent.workers.Go(func() { s.agent.serveStream(stream) })
	}
}

// serveStream returns when the stream's connection has ended, or at once if the stream only resumes one.
func (a *Agent) serveStream(stream *tunnel.Stream) {
	name, err := stream.ReadName()
	if service, port, isFlow := strings.Cut(name, tunnel.FlowSuffix+":"); isFlow {
		use := a.activity.NewFlow()
		defer use.Close()
		a.ports.ServeFlow(stream, service, port, use)
		return
	}
	// Streams count as use, and not connections, so one that is detached keeps nothing awake.
	a.activity.Opened(stream)
	release := func() { a.activity.Closed(stream) }
	var conn tunnel.Conn = stream
	target, resumable := strings.CutSuffix(name, tunnel.ResumeSuffix)
	if !resumable {
		defer release()
	} else if r := a.resumable.Accept(stream, target, release); r != nil {
		conn = r
	} else {
		return
	}
	if err != nil {
		stream.Abort(tunnel.UpstreamLost)
		return
	}
	if a.config.OnConnection != nil {
		a.config.OnConnection()
	}
	a.ports.Serve(conn, target)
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
		a.resumable.Detached.Revoke(state.Revoked)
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
		grants, grantsChanged := s.agent.resumable.Detached.Grants()
		lost, lostChanged := s.agent.lost.report()
		s.updateState(func(state *tunnel.AgentState) {
			state.Services, state.Sleep, state.Ports, state.Setup = readiness, sleep, found, workspace.Setup
			state.Grants, state.Lost = grants, lost
		})
		select {
		case <-grantsChanged:
		case <-lostChanged:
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
			case <-time.After(leaveTimeout + farewellTimeout):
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
