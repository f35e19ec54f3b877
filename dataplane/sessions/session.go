package sessions

import (
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"strconv"

	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/dataplane/sessions/mesh"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// maxSessions bounds one workload's sessions on a gateway, and with them the memory
	// that its agents can claim. An agent that has moved keeps its old session for as
	// long as streams remain on it.
	maxSessions = 8
	// maxAgentText bounds each thing that an agent says about itself.
	maxAgentText = 128
)

// A session is an agent's tunnel to this gateway.
type session struct {
	workload  *Workload
	id        string
	tokenHash []byte
	address   netip.Addr
	tunnel    *tunnel.Session
	// sameHost says that the agent shares the gateway's loopback, and streamPorts, udp and ssh that it
	// has those features of package tunnel. They are set before the session becomes usable.
	sameHost, streamPorts, udp, ssh bool
	// So are resumes, for another feature, and the agent's key.
	resumes  bool
	agentKey string

	// Workload.mu guards the rest. Unless a method takes that lock, its caller holds it.
	control     *tunnel.GatewayControl // nil until the agent has greeted
	agent       tunnel.AgentState
	lastSent    tunnel.GatewayState
	leaving     bool // it takes no new streams, and closes after the last
	silent      bool // it takes no new streams for now
	evictReason string
	sleepState
	findings
	// grants are those of the agent's detached connections, by their digests.
	grants map[string]*access.Connection
}

func (s *session) usable() bool { return s.control != nil && !s.leaving && !s.silent }

// evictable reports whether the session may be closed to make room for a new one.
func (s *session) evictable() bool { return s.evictReason == "" && (s.leaving || s.silent) }

func (s *session) matches(e routing.Endpoint) bool { return e.SessionID == s.id }

// evict closes the session and its streams.
func (s *session) evict(reason string) {
	if s.evictReason == "" {
		s.evictReason, s.leaving = reason, true
		s.workload.agents.Workers.Go(s.tunnel.Close)
	}
}

func (w *Workload) hasRoomForSession() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.sessions) < maxSessions || slices.ContainsFunc(w.sessions, (*session).evictable)
}

// addSession repeats the checks of admit, whose results may have changed. The caller holds mu.
func (w *Workload) addSession(s *session) {
	w.sessions = append(w.sessions, s)
	switch {
	case w.removed || !hasToken(w.policy.Load(), s.tokenHash):
		s.evict("its token was revoked")
	case len(w.sessions) > maxSessions:
		surplus := s
		if i := slices.IndexFunc(w.sessions, (*session).evictable); i >= 0 {
			surplus = w.sessions[i]
		}
		surplus.evict("the workload has too many sessions")
	}
}

// serveAgent runs an admitted agent's session to its end.
func (w *Workload) serveAgent(t *tunnel.Session, tokenHash []byte, address netip.Addr) {
	a := w.agents
	s := &session{workload: w, id: rand.Text(), tokenHash: tokenHash, address: address, tunnel: t}
	t.SetMeter(&a.Metrics.Tunnels)
	w.detached.ShareBudget(t)
	defer t.Close()
	w.update(func() { w.addSession(s) })
	defer w.update(func() {
		s.leaving = true
		s.publish()
		w.sessions = slices.DeleteFunc(w.sessions, func(other *session) bool { return other == s })
	})

	control, state, err := tunnel.AcceptControl(t)
	if err != nil {
		a.Log.Debug("an agent did not greet", "workload", w.id, "address", address, "reason", err)
		return
	}
	// The address alone could be that of a proxy on this machine.
	s.sameHost = address.IsLoopback() && state.Host == a.hostname
	s.streamPorts = slices.Contains(state.Features, tunnel.FeatureStreamPorts)
	s.udp = slices.Contains(state.Features, tunnel.FeatureUDP)
	s.ssh = slices.Contains(state.Features, tunnel.FeatureSSH)
	s.resumes, s.agentKey = slices.Contains(state.Features, tunnel.FeatureResume), tunnel.AgentKey(state)
	agents := a.Metrics.Agents.WithLabelValues(t.Transport())
	agents.Inc()
	defer agents.Dec()
	a.Metrics.AgentConnects.WithLabelValues(t.Transport()).Inc()
	a.Log.Info("agent connected", "workload", w.id, "address", address, "transport", t.Transport())
	t.OnSilence(func(silent bool) { w.update(func() { s.silent = silent }) })

	// The agent's states are paced, because each may become a write to etcd.
	pace := rate.NewLimiter(10, 40)
	for lost := []string(nil); err == nil; {
		grants := parseGrants(state.Grants)
		w.update(func() {
			s.control, s.agent, s.leaving, s.grants = control, state, s.leaving || state.Leaving, grants
			s.updateIdleSince(state.Sleep)
		})
		lost = w.spreadLost(lost, state.Lost)
		_ = pace.Wait(a.Context) // It fails only when the session is being closed.
		state, err = control.Receive()
	}

	w.mu.Lock()
	reason := err.Error()
	if s.evictReason != "" {
		reason = s.evictReason
	} else if s.leaving {
		reason = "it left"
	}
	w.mu.Unlock()
	a.Log.Info("agent disconnected", "workload", w.id, "address", address, "reason", reason)
}

// open starts the stream that a header asks for. The caller does not hold Workload.mu.
func (s *session) open(ctx context.Context, to mesh.Header) (opened mesh.Stream, err error) {
	switch {
	case to.Agent != "" && to.Agent != s.agentKey && tunnel.OnSameHost(to.Agent, s.agentKey):
		return opened, tunnel.AgentRestarted
	case to.Agent != "" && to.Agent != s.agentKey:
		return opened, tunnel.OtherAgent
	case to.UDP && !s.udp:
		return opened, tunnel.UDPOff
	case s.wouldLoop(to.Port, to.UDP):
		return opened, tunnel.Loop
	case to.SSH && !s.ssh:
		return opened, tunnel.SSHOff
	case !s.beginOpen(to.Service):
		return opened, tunnel.NoSession
	}
	defer s.endOpen()
	name := to.Service
	if to.UDP {
		name += tunnel.FlowSuffix
	}
	if s.streamPorts {
		name += ":" + strconv.Itoa(int(to.Port))
	}
	if to.Resumable && s.resumes {
		name, opened.Agent = name+tunnel.ResumeSuffix, s.agentKey
	}
	opened.Stream, err = s.tunnel.Open(ctx, name)
	switch {
	case err == nil || ctx.Err() != nil:
		return opened, err
	case errors.Is(err, tunnel.ErrTooManyStreams):
		return opened, tunnel.Overloaded
	}
	return opened, tunnel.NoSession
}

// wouldLoop reports whether a service on port would be this gateway itself. Each
// connection would then come back until a limit stopped it. It needs no lock.
func (s *session) wouldLoop(port uint32, udp bool) bool {
	return s.sameHost && s.workload.agents.Listeners.ListensOnLocalhost(port, udp)
}

// publish tells the agent and the control plane whatever is new to them.
func (s *session) publish() {
	a, policy := s.workload.agents, s.workload.policy.Load()
	if s.usable() {
		a.Uplink.SetSession(s.report(policy))
	} else {
		a.Uplink.EndSession(s.id)
	}
	if s.leaving {
		s.tunnel.CloseWhenIdle()
	}
	if s.control == nil {
		return
	}
	state := tunnel.GatewayState{
		Version:   tunnel.Version,
		Gateway:   a.Name,
		Workload:  policy.FullName(),
		UID:       s.workload.uid,
		Services:  servicesForAgent(policy, s.ssh, s.udp),
		Draining:  a.Draining.Load(),
		Standby:   s.usable() && !s.isActiveAgent(),
		Sleep:     s.sleepOrder(policy.GetSleep()),
		AutoPorts: int(policy.GetAutoPorts()),
		Session:   s.id,
		Revoked:   s.revokedGrants(policy),
	}
	if slices.Contains(s.agent.Features, tunnel.FeatureSSHKeys) {
		state.SSHKeys = tunnel.FitSSHKeys(policy.GetSshPublicKeys())
	}
	if !reflect.DeepEqual(state, s.lastSent) {
		s.lastSent = state
		s.control.Send(state)
	}
}

// isActiveAgent reports whether new streams go to the agent of this session, which is usable.
func (s *session) isActiveAgent() bool {
	first := s.workload.routes[0].session
	return first != nil && first.agent.ID == s.agent.ID
}

func servicesForAgent(policy *route.Policy, ssh, udp bool) []tunnel.Service {
	list := make([]tunnel.Service, 0, len(policy.GetServices()))
	for _, s := range policy.GetServices() {
		protocol := "TCP"
		switch s.GetProtocol() {
		case gatewaypb.Protocol_PROTOCOL_HTTP:
			protocol = "HTTP"
		case gatewaypb.Protocol_PROTOCOL_UDP:
			if !udp {
				continue
			}
			protocol = tunnel.ProtocolUDP
		case gatewaypb.Protocol_PROTOCOL_SSH:
			if !ssh {
				continue
			}
			protocol = tunnel.ProtocolSSH
		}
		list = append(list, tunnel.Service{Name: s.GetName(), Port: uint16(s.GetPort()), Protocol: protocol, OwnerAdded: s.GetOwnerAdded(), Found: s.GetFound()})
	}
	return list
}

var serviceStates = map[tunnel.Readiness]gatewaypb.ServiceState{
	tunnel.Up:         gatewaypb.ServiceState_SERVICE_STATE_LISTENING,
	tunnel.Down:       gatewaypb.ServiceState_SERVICE_STATE_NOT_LISTENING,
	tunnel.NotAllowed: gatewaypb.ServiceState_SERVICE_STATE_PORT_NOT_ALLOWED,
}

// report returns what to tell the control plane about the session.
func (s *session) report(policy *route.Policy) *gatewaypb.Session {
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
		Setup:         s.setup.next(s.workload, setupPace, s.setupReport()),
		FoundPorts:    s.ports.next(s.workload, portsPace, s.portsReport(policy)),
	}
	for _, service := range policy.GetServices() {
		readiness := s.agent.Services[service.GetName()]
		if readiness == tunnel.Up && s.wouldLoop(service.GetPort(), policy.IsUDP(service.GetName())) {
			readiness = tunnel.Down
		}
		if !s.ssh && policy.IsSSH(service.GetName()) {
			report.Services[service.GetName()] = gatewaypb.ServiceState_SERVICE_STATE_NEEDS_SSH_FLAG
		} else if !s.udp && policy.IsUDP(service.GetName()) {
			report.Services[service.GetName()] = gatewaypb.ServiceState_SERVICE_STATE_AGENT_TOO_OLD
		} else if state, ok := serviceStates[readiness]; ok {
			report.Services[service.GetName()] = state
		}
	}
	return report
}
