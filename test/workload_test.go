package test

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// A workload is an RDEAgent of alice's, with its token and perhaps its agent.
type workload struct {
	*install
	name, agentToken string
	status           rig.RDEAgent
	agent            *rig.Process
	// probe is the port of an extra service that a workload has in a cluster.
	probe int
}

func tcpService(name string, port int) rig.Service {
	return rig.Service{Name: name, Port: port, Protocol: "TCP"}
}

func publicHTTP(name string, port int) rig.Service {
	return rig.Service{Name: name, Port: port, Protocol: "HTTP", Access: "public"}
}

func privateHTTP(name string, port int) rig.Service {
	return rig.Service{Name: name, Port: port, Protocol: "HTTP"}
}

// expose makes a workload whose services can be reached.
func (in *install) expose(services ...rig.Service) *workload {
	in.t.Helper()
	w := in.declare(services...)
	w.connect(w.direct())
	return w
}

// exposeVia is expose with a relay between the agent and its gateway.
func (in *install) exposeVia(services ...rig.Service) (*workload, *rig.Relay) {
	in.t.Helper()
	w := in.declare(services...)
	relay := in.relay(in.agentGateway.Addr(in.agentGateway.HTTPSPort))
	w.connect(w.via(relay))
	return w, relay
}

// declare makes a workload with a token and no agent.
func (in *install) declare(services ...rig.Service) *workload {
	in.t.Helper()
	w := &workload{install: in, name: "w" + strings.ToLower(rand.Text()[:8])}
	if in.cluster != nil {
		w.probe = serveText(in.t, "probe")
	}
	w.apply(services...)
	w.agentToken = in.token("agent", w.name)
	return w
}

// apply sets the workload's services, and waits for a status that has them.
func (w *workload) apply(services ...rig.Service) {
	w.t.Helper()
	if w.probe != 0 {
		services = append(slices.Clone(services), publicHTTP("probe", w.probe))
	}
	must.Do(w.t, w.cli.Apply(rig.Manifest(w.name, "alice", services...)))
	w.wait(rig.RDEAgent.Observed)
	for _, service := range services {
		if w.envoy != nil && w.status.Service(service.Name).Port != 0 {
			// The API waits for no Envoy that is reconnecting.
			rigtest.Eventually(w.t, func() error {
				listeners, err := w.envoy.Get("/listeners")
				return errors.Join(err, equal("Envoy's having the port", strings.Contains(listeners, w.addr(service.Name)+"\n"), true))
			})
		}
	}
}

// wait updates w.status until ok accepts it.
func (w *workload) wait(ok func(rig.RDEAgent) bool) {
	w.t.Helper()
	var err error
	w.status, err = w.agentGateway.WaitStatus(w.name, ok)
	must.Do(w.t, err)
}

func (w *workload) waitPhase(phase string) {
	w.t.Helper()
	w.wait(func(a rig.RDEAgent) bool { return a.Status.Phase == phase })
}

func (w *workload) waitCondition(conditionType, status string) rig.Condition {
	w.t.Helper()
	w.wait(func(a rig.RDEAgent) bool { return a.Condition(conditionType).Status == status })
	return w.status.Condition(conditionType)
}

// direct returns the settings for an agent that connects straight to agentGateway.
func (w *workload) direct() rig.Agent {
	a := w.agentGateway.Agent(w.agentToken)
	a.Transport = w.transport
	return a
}

func (w *workload) via(relay *rig.Relay) rig.Agent {
	a := w.direct()
	a.Server = "wss://" + relay.Addr + "/ws"
	return a
}

// connect starts an agent and waits until users can reach it.
func (w *workload) connect(a rig.Agent) {
	w.t.Helper()
	var err error
	w.agent, err = w.rig.Connect(a)
	must.Do(w.t, err)
	w.waitCondition("AgentConnected", "True")
	if w.probe != 0 {
		// The entry gateway learns of the session by itself, maybe after the status.
		client := w.client()
		rigtest.Eventually(w.t, func() error {
			ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
			defer cancel()
			return fetch(ctx, client, w.url("probe")).hasBody("probe")
		})
	}
}

// connections returns how many tunnels the agent has made.
func (w *workload) connections() int { return len(w.agent.Lines("connected", "transport=")) }

// addr returns where users reach a TCP service.
func (w *workload) addr(service string) string {
	return w.entry.Addr(w.status.Service(service).Port)
}

func (w *workload) url(service string) string      { return w.status.Service(service).URL }
func (w *workload) httpsURL(service string) string { return w.status.Service(service).HTTPSURL }

// host returns an HTTP service's Host header.
func (w *workload) host(service string) string {
	_, host, _ := strings.Cut(w.url(service), "://")
	return host
}
