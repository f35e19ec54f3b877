package test

import (
	"errors"
	"io"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func tunnelCut(t *testing.T, in *install) {
	p, finish := newPairServer(t), make(chan struct{})
	w, relay := in.exposeVia(p.Service, publicHTTP("events", serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "first part, ")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-finish:
			_, _ = io.WriteString(w, "last part")
		case <-r.Context().Done():
		}
	})))
	client, server := p.pair(w.addr("pair"))
	finished, replying := p.pair(w.addr("pair"))
	must.Do(t, sendAll(finished, replying))
	bodies := []io.Reader{stream(t, in.client(), w.url("events")), stream(t, in.http2Client(), w.httpsURL("events"))}

	relay.Cut()
	close(finish)
	must.Do(t, errors.Join(checkDelivery(client, server), sendAll(server, client), sendAll(client, server), sendAll(replying, finished)))
	for _, body := range bodies {
		rigtest.Expect(t, "the body", string(must.Get(io.ReadAll(body))(t)), "first part, last part")
	}
}

func agentKilled(t *testing.T, in *install) {
	breakInMidTransfer(t, in, func(w *workload) {
		w.agent.Kill()
		in.start(w.direct().Command())
	})
}

func gatewayKilled(t *testing.T, in *install) {
	in.holdBriefly()
	for _, g := range in.gateways() {
		breakInMidTransfer(t, in, func(*workload) { g.Kill() })
		must.Do(t, g.Start())
	}
}

// holdBriefly restarts the users' gateway so that it gives up an interrupted connection after a second.
func (in *install) holdBriefly() {
	in.t.Helper()
	in.entry.Kill()
	in.entry.Command.Args = append(in.entry.Command.Args, "--resume-timeout", "1s")
	must.Do(in.t, in.entry.Start())
}

// breakInMidTransfer injects the fault once everything sent has been read. That is the hard case:
// the kernel resets a dead process's socket by itself only if it holds unread data.
func breakInMidTransfer(t *testing.T, in *install, fault func(*workload)) {
	p := newPairServer(t)
	w := in.expose(p.Service, publicHTTP("events", serveHTTP(t, serveEndlessResponse)))
	client, server := p.pair(w.addr("pair"))
	must.Do(t, checkDelivery(client, server))
	must.Do(t, checkDelivery(server, client))
	// A client that has finished sending must not mistake a truncated reply for a complete one.
	finished, replying := p.pair(w.addr("pair"))
	must.Do(t, sendAll(finished, replying))
	must.Do(t, checkDelivery(replying, finished))
	body := stream(t, in.client(), w.url("events"))
	body2 := stream(t, in.http2Client(), w.httpsURL("events"))

	fault(w)
	must.Do(t, errors.Join(
		checkAborted("the client's end", client),
		checkAborted("the service's end", server),
		checkAborted("the half-closed client's end", finished),
		checkAborted("the HTTP/1.1 body", body),
		checkAborted("the HTTP/2 body", body2),
	))
}

// serveEndlessResponse starts a response and never finishes it.
func serveEndlessResponse(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, "first part\n")
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

func halfOpenTunnel(t *testing.T, in *install) {
	w, relay := in.exposeVia(echoService(t))
	earlier := dialEcho(t, w.addr("echo"))

	// The gateway hears nothing of the old tunnel's end.
	relay.ResetClients()
	if in.transport == "quic" {
		// UDP has no reset with which to tell the agent alone.
		w.agent.Kill()
		w.connect(w.direct())
	} else {
		rigtest.Eventually(t, func() error { return equal("the number of tunnels", w.connections(), 2) })
		must.Do(t, echo(earlier))
	}
	must.Do(t, rig.Poll(shortTimeout, echoes(w.addr("echo"))))
	conn, tunnels := dialEcho(t, w.addr("echo")), w.connections()

	must.Do(t, in.agentGateway.WaitMetric(1, "warren_gateway_agents"))
	w.wait(func(a rig.RDEAgent) bool {
		return a.Status.Phase == "Ready" && a.Condition("DuplicateAgent").Status != "True"
	})
	must.Do(t, echo(conn))
	dialEcho(t, w.addr("echo"))
	rigtest.Expect(t, "the number of tunnels", w.connections(), tunnels)
}

func twoAgents(t *testing.T, in *install) {
	w := in.expose(echoService(t))
	first, conn := w.agent, dialEcho(t, w.addr("echo"))
	w.connect(w.direct())
	mentions(t, w.waitCondition("DuplicateAgent", "True").Message, "agents")

	// Long enough for an agent that was evicted to come back and evict the other.
	for end := time.Now().Add(2 * time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		must.Do(t, echo(conn))
		must.Do(t, echoOnce("", w.addr("echo"), rig.Timeout))
	}
	rigtest.Expect(t, "the second agent's tunnels", w.connections(), 1)

	must.Do(t, w.agent.Signal(syscall.SIGTERM))
	w.agent = first
	w.wait(func(a rig.RDEAgent) bool { return a.Condition("DuplicateAgent").Status != "True" })
	rigtest.Eventually(t, echoes(w.addr("echo")))
	must.Do(t, echo(conn))
	rigtest.Expect(t, "the first agent's tunnels", w.connections(), 1)
}

// A connection that survives a 10-second idle timeout on its path also survives a 60-second one.
func idleConnection(t *testing.T, in *install) {
	w, relay := in.exposeVia(echoService(t))
	conn := dialEcho(t, w.addr("echo"))
	relay.Set(rig.Conditions{IdleCut: 10 * time.Second})
	time.Sleep(16 * time.Second)
	must.Do(t, echo(conn))
	rigtest.Expect(t, "the number of tunnels", w.connections(), 1)
}
