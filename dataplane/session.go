package dataplane

import (
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"reflect"
	"slices"

	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/internal/tunnel"
)

// maxAgentText bounds each thing that an agent says about itself.
const maxAgentText = 128

// A session is an agent's connection to this gateway.
type session struct {
	workload  *workload
	id        string
	tokenHash []byte
	address   netip.Addr
	tunnel    *tunnel.Session
	// neighbour says that the agent shares the gateway's loopback. It is set
	// before the session becomes usable.
	neighbour bool

	// Guarded by workload.mu.
	control *tunnel.GatewayControl // nil until the agent has greeted
	agent   tunnel.AgentState
	told    tunnel.GatewayState
	leaving bool // takes no new streams, and closes after the last
	silent  bool // takes no new streams for now
	evicted string
	vigil
}

func (s *session) usable() bool { return s.control != nil && !s.leaving && !s.silent }

func (s *session) is(e routing.Endpoint) bool { return e.SessionID == s.id }

// change updates the fields that workload.mu guards.
func (s *session) change(f func()) {
	s.workload.mu.Lock()
	defer s.workload.mu.Unlock()
	f()
	s.workload.reconsider()
}

// evict closes the session and its streams. The caller holds workload.mu.
func (s *session) evict(why string) {
	if s.evicted == "" {
		s.evicted, s.leaving = why, true
		s.workload.gateway.workers.Go(s.tunnel.Close)
	}
}

// loops reports whether a service on port would be this gateway again, to which
// each connection would come back until a limit stopped it.
func (s *session) loops(port uint32) bool { return s.neighbour && s.workload.gateway.ports.holds(port) }

func (s *session) open(ctx context.Context, service string) (*tunnel.Stream, error) {
	if s.loops(s.workload.policy.Load().port(service)) {
		return nil, tunnel.Loop
	}
	if !s.letThrough(service) {
		return nil, tunnel.NoSession
	}
	defer s.opened()
	stream, err := s.tunnel.Open(ctx, service)
	switch {
	case err == nil || ctx.Err() != nil:
		return stream, err
	case errors.Is(err, tunnel.ErrTooManyStreams):
		return nil, tunnel.Overloaded
	}
	return nil, tunnel.NoSession
}

// serveAgent runs an admitted agent's session to its end.
func (w *workload) serveAgent(t *tunnel.Session, tokenHash []byte, address netip.Addr) {
	g := w.gateway
	s := &session{workload: w, id: rand.Text(), tokenHash: tokenHash, address: address, tunnel: t}
	t.CountOn(&g.metrics.tunnels)
	defer t.Close()
	s.change(func() { w.add(s) })
	defer s.change(func() {
		s.leaving = true
		s.publish()
		w.sessions = slices.DeleteFunc(w.sessions, func(other *session) bool { return other == s })
	})

	control, state, err := tunnel.AwaitGreeting(t)
	if err != nil {
		g.log.Debug("an agent did not greet", "workload", w.id, "address", address, "reason", err)
		return
	}
	// The address alone could be that of a proxy on this machine.
	s.neighbour = address.IsLoopback() && state.Host == g.host
	agents := g.metrics.agents.WithLabelValues(t.Transport())
	agents.Inc()
	g.metrics.arrivals.WithLabelValues(t.Transport()).Inc()
	defer agents.Dec()
	g.log.Info("agent connected", "workload", w.id, "address", address, "transport", t.Transport())
	t.OnSilence(func(silent bool) { s.change(func() { s.silent = silent }) })

	// Each state may become a write to etcd.
	pace := rate.NewLimiter(10, 40)
	for ; err == nil; state, err = control.Receive() {
		s.change(func() {
			s.control, s.agent, s.leaving = control, state, s.leaving || state.Leaving
			s.noteReport(state.Sleep)
		})
		_ = pace.Wait(g.ctx) // It fails only when the session is being closed.
	}

	w.mu.Lock()
	reason := err.Error()
	if s.evicted != "" {
		reason = s.evicted
	} else if s.leaving {
		reason = "it left"
	}
	w.mu.Unlock()
	g.log.Info("agent disconnected", "workload", w.id, "address", address, "reason", reason)
}

// publish tells the agent and the control plane whatever is new to them. The
// caller holds workload.mu.
func (s *session) publish() {
	w, policy := s.workload, s.workload.policy.Load()
	if s.usable() {
		w.gateway.uplink.SetSession(s.report(policy))
	} else {
		w.gateway.uplink.EndSession(s.id)
	}
	if s.leaving {
		s.tunnel.CloseWhenIdle()
	}
	if s.control == nil {
		return
	}
	state := tunnel.GatewayState{
		Version:  tunnel.Version,
		Gateway:  w.gateway.config.Name,
		Workload: policy.fullName(),
		UID:      w.uid,
		Services: policy.forAgent(),
		Draining: w.gateway.draining.Load(),
		Standby:  s.usable() && !s.serves(),
		Sleep:    s.sleepOrder(policy.GetSleep()),
	}
	if slices.Contains(s.agent.Features, tunnel.FeatureSSHKeys) {
		state.SSHKeys = tunnel.FitSSHKeys(policy.GetSshPublicKeys())
	}
	if !reflect.DeepEqual(state, s.told) {
		s.told = state
		s.control.Send(state)
	}
}

// serves reports whether new streams go to this session's agent.
func (s *session) serves() bool {
	first := s.workload.ways[0].session
	return first != nil && first.agent.ID == s.agent.ID
}

func (s *session) report(policy *policy) *gatewaypb.Session {
	report := &gatewaypb.Session{
		Id:            s.id,
		WorkloadUid:   s.workload.uid,
		AgentId:       tunnel.Printable(s.agent.ID, maxAgentText),
		AgentHost:     tunnel.Printable(s.agent.Host, maxAgentText),
		AgentVersion:  tunnel.Printable(s.agent.Build, maxAgentText),
		RemoteAddress: s.address.String(),
		Transport:     s.tunnel.Transport(),
		Services:      map[string]gatewaypb.ServiceState{},
		Activity:      s.activity(policy),
	}
	for name, service := range policy.services {
		readiness := s.agent.Services[name]
		if readiness == tunnel.Up && s.loops(service.GetPort()) {
			readiness = tunnel.Down
		}
		switch readiness {
		case tunnel.Up:
			report.Services[name] = gatewaypb.ServiceState_SERVICE_STATE_LISTENING
		case tunnel.Down:
			report.Services[name] = gatewaypb.ServiceState_SERVICE_STATE_NOT_LISTENING
		case tunnel.NotAllowed:
			report.Services[name] = gatewaypb.ServiceState_SERVICE_STATE_PORT_NOT_ALLOWED
		}
	}
	return report
}
