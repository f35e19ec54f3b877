package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
)

const (
	// reasonNeverConnected is how a status remembers that no agent has ever connected.
	reasonNeverConnected = "NeverConnected"
	reasonSuspended      = "Suspended"
)

// status returns what w's status should be. winner is the RDEAgent to which w has lost its identity,
// or nil.
func (p *Planner) status(w, winner *workload, ports assignment, now time.Time) crds.RDEAgentStatus {
	status := crds.RDEAgentStatus{ObservedGeneration: w.agent.Generation, ObservedRebuild: w.rebuild()}
	if w.invalid != nil {
		// It keeps its ports for when the spec is put right.
		status.Phase, status.Services = crds.PhaseFailed, w.status.Services
		status.Conditions = []metav1.Condition{notReady("InvalidSpec", fmt.Sprintf("The workload gets no traffic until this is put right: %.2000v", w.invalid))}
	} else {
		p.describe(&status, w, winner, ports)
	}
	for i := range status.Conditions {
		c := &status.Conditions[i]
		c.ObservedGeneration, c.LastTransitionTime = cmp.Or(c.ObservedGeneration, w.agent.Generation), metav1.NewTime(now.Truncate(time.Second))
		if old := w.storedCondition(c.Type); old.Status == c.Status {
			c.LastTransitionTime = old.LastTransitionTime
		}
	}
	return status
}

// describe fills in the status of an RDEAgent with a valid spec.
func (p *Planner) describe(status *crds.RDEAgentStatus, w, winner *workload, ports assignment) {
	f := p.fleet
	var serving *session
	if len(w.sessions) > 0 {
		serving = w.sessionsByPreference()[0]
		status.Agent = new(serving.Agent)
	}
	for _, service := range w.services {
		s := crds.ServiceStatus{Name: service.Name, ID: w.agent.ServiceID(service.Name), Port: int32(ports.ports[service.Name])}
		s.Address, s.UDP = f.settings.tcpAddress(s.Port), s.Port != 0 && service.Protocol == crds.ProtocolUDP
		// In a conflict these addresses lead to the older RDEAgent.
		if service.Protocol == crds.ProtocolHTTP && winner == nil {
			s.URL, s.HTTPSURL = f.settings.urls(w.agent, service.Name)
		}
		if serving != nil {
			s.State = serving.Services[service.Name]
		}
		status.Services = append(status.Services, s)
	}
	if winner == nil {
		status.Ports = f.foundPorts(w, serving)
	}
	if f.settings.Kubernetes {
		status.Addresses = summarize(status.Services)
	}

	connected, reported := f.agentConnected(w, serving), p.reported(w)
	running := meta.FindStatusCondition(reported, crds.ConditionPodReady)
	var ready metav1.Condition
	status.Phase, ready = readiness(w, winner, connected, running, meta.FindStatusCondition(reported, crds.ConditionTokenAccepted))
	if running != nil {
		// This keeps "kubectl wait" from taking the readiness of an old spec for that of a new one.
		ready.ObservedGeneration = running.ObservedGeneration
	}
	status.Conditions = []metav1.Condition{ready, connected, f.portsAssigned(w, winner, ports), servicesListening(w, serving)}
	// The others appear only while they have something to say.
	status.Conditions = append(status.Conditions, reported...)
	if w.agent.Spec.Setup != nil {
		status.Conditions = append(status.Conditions, setUp(w, serving, running))
	}
	if winner != nil {
		status.Conditions = append(status.Conditions, condition(crds.ConditionConflict, metav1.ConditionTrue, ready.Reason, ready.Message))
	}
	if message := duplicateAgents(w.sessionsByPreference()); message != "" {
		status.Conditions = append(status.Conditions, condition(crds.ConditionDuplicateAgent, metav1.ConditionTrue, "SeveralAgents", message))
	}
	f.sleepTarget(w).Describe(status, w.status.Phase)
}

func condition(kind string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message}
}

func (w *workload) storedCondition(kind string) metav1.Condition {
	if c := meta.FindStatusCondition(w.status.Conditions, kind); c != nil {
		return *c
	}
	return metav1.Condition{}
}

func notReady(reason, message string) metav1.Condition {
	return condition(crds.ConditionReady, metav1.ConditionFalse, reason, message)
}

// readiness derives the phase and the Ready condition from the other conditions. running and token are
// the runtime's, and may be nil.
func readiness(w, winner *workload, connected metav1.Condition, running, token *metav1.Condition) (crds.Phase, metav1.Condition) {
	switch {
	case winner != nil:
		return crds.PhaseFailed, notReady("IdentityTaken", fmt.Sprintf(
			"The older %s has the identity %s too, so this one gets no traffic; give it another name, or delete the other.", winner.describe(), w.identity))
	case w.agent.Spec.Suspended:
		return crds.PhaseSuspended, notReady(reasonSuspended, "The workload gets no traffic while spec.suspended is true; start it with: warren start "+cliArguments(w.agent))
	case token != nil && connected.Status != metav1.ConditionTrue:
		return crds.PhaseFailed, notReady(token.Reason, token.Message)
	case running != nil && running.Status != metav1.ConditionTrue && runtime.IsPending(running.Reason):
		return crds.PhasePending, notReady(running.Reason, running.Message)
	case running != nil && running.Status != metav1.ConditionTrue:
		return crds.PhaseFailed, notReady(running.Reason, running.Message)
	case connected.Status == metav1.ConditionTrue:
		return crds.PhaseReady, condition(crds.ConditionReady, metav1.ConditionTrue, "Serving", "The workload gets traffic.")
	case connected.Reason == reasonNeverConnected:
		return crds.PhasePending, notReady(connected.Reason, "Waiting for the agent to connect.")
	}
	return crds.PhaseOffline, notReady(connected.Reason, "Waiting for the agent to connect again.")
}

func (f *Fleet) agentConnected(w *workload, serving *session) metav1.Condition {
	const kind = crds.ConditionAgentConnected
	if serving != nil {
		return condition(kind, metav1.ConditionTrue, "Connected", fmt.Sprintf("The agent on %s is connected.", serving.origin()))
	}
	start, check := "start warren-agent with a token from: warren token agent "+cliArguments(w.agent), "check that warren-agent is running, and read its log."
	if w.traits.Managed {
		check = "if the " + w.traits.Unit + " is running, read: warren logs " + cliArguments(w.agent) + " -c warren-agent"
		start = check
	} else if f.settings.Kubernetes && w.agent.Spec.AuthSecret != "" {
		start = "start warren-agent with the token in the Secret " + w.agent.Spec.AuthSecret + "."
	}
	if before := w.storedCondition(kind).Reason; before == "" || before == reasonNeverConnected {
		return condition(kind, metav1.ConditionFalse, reasonNeverConnected, "No agent has connected yet; "+start)
	}
	return condition(kind, metav1.ConditionFalse, "Disconnected", "The agent is no longer connected; "+check)
}

func cliArguments(agent *crds.RDEAgent) string {
	if agent.Namespace == crds.DefaultNamespace {
		return agent.Name
	}
	return agent.Name + " -n " + agent.Namespace
}

// origin quotes the host because the agent chose it.
func (s *session) origin() string { return fmt.Sprintf("%q (%s)", s.Agent.Host, s.Agent.Address) }

func (f *Fleet) portsAssigned(w, winner *workload, ports assignment) metav1.Condition {
	const kind = crds.ConditionPortsAssigned
	sentences := ports.problems
	for _, service := range w.services {
		if needsPort(service) && winner != nil {
			return condition(kind, metav1.ConditionFalse, "IdentityTaken", "No ports are assigned while the conflict lasts.")
		}
		if service.Protocol.RoutedByPort() && !needsPort(service) {
			sentences = append(sentences, fmt.Sprintf("Service %s gets no port, because its access is %s and not public.",
				service.Name, service.Access))
		}
	}
	if ports.reason != "" {
		return condition(kind, metav1.ConditionFalse, ports.reason, strings.Join(sentences, " "))
	}
	return condition(kind, metav1.ConditionTrue, "Assigned", cmp.Or(strings.Join(sentences, " "), "Every public TCP or UDP service has its port."))
}

func servicesListening(w *workload, serving *session) metav1.Condition {
	const kind = crds.ConditionServicesListening
	if serving == nil {
		return condition(kind, metav1.ConditionUnknown, "NoAgent", "No agent is connected to check the services.")
	}
	c := condition(kind, metav1.ConditionTrue, "Listening", "The agent can reach every service.")
	var reason string
	var sentences []string
	for _, service := range w.services {
		state := serving.Services[service.Name]
		switch state {
		case crds.ServiceListening, crds.ServiceNeedsSSHFlag: // Whoever runs the agent may leave SSH off.
			continue
		case crds.ServiceNotListening:
			sentence := fmt.Sprintf("Nothing listens on localhost:%d for service %s.", service.Port, service.Name)
			switch service.Protocol {
			case crds.ProtocolSSH:
				sentence = fmt.Sprintf("warren-workspace, which serves %s, is not running in the workload's container.", service.Name)
			case crds.ProtocolUDP:
				sentence = fmt.Sprintf("Nothing listens on UDP port %d of localhost for service %s.", service.Port, service.Name)
			}
			sentences = append(sentences, sentence)
		case crds.ServiceAgentTooOld:
			sentences = append(sentences, fmt.Sprintf("The agent is too old to serve the UDP service %s; upgrade it.", service.Name))
		case crds.ServicePortNotAllowed:
			sentences = append(sentences, fmt.Sprintf("The agent's --allow-ports leaves out port %d of service %s, or another user's program listens there.", service.Port, service.Name))
		default:
			c = condition(kind, metav1.ConditionUnknown, "NotChecked", "The agent has not checked every service yet.")
		}
		reason = cmp.Or(reason, string(state))
	}
	if len(sentences) > 0 {
		return condition(kind, metav1.ConditionFalse, reason, strings.Join(sentences, " "))
	}
	return c
}

// duplicateAgents describes the agents that share a workload, or returns "".
// One agent has two sessions whenever it changes its gateway or transport.
func duplicateAgents(sessions []*session) string {
	second := slices.IndexFunc(sessions, func(s *session) bool { return s.AgentID != sessions[0].AgentID })
	if second < 0 {
		return ""
	}
	agents := map[string]bool{}
	for _, s := range sessions {
		agents[s.AgentID] = true
	}
	return fmt.Sprintf("%d agents are connected for this workload. The one on %s serves, and the one on %s stands by; stop all but one.",
		len(agents), sessions[0].origin(), sessions[second].origin())
}
