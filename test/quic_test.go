package test

import (
	"strings"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestAutoUsesWebSocketWhileUDPIsBlocked(t *testing.T) {
	t.Parallel()
	in := up(t)
	w := in.declare(echoService(t))
	addr, relay := w.addr("echo"), in.relay(in.agentGateway.Addr(in.agentGateway.HTTPSPort))
	// Far enough away for QUIC to be preferred.
	const delay = 10 * time.Millisecond
	relay.Set(rig.Conditions{Delay: delay, BlockUDP: true})
	a := w.via(relay)
	a.Transport, a.Flags = "auto", []string{"--log-level", "debug"}
	w.connect(a)
	rigtest.Expect(t, "the transport", w.status.Status.Agent.Transport, "websocket")
	conn := dialEcho(t, addr)
	stop := checkContinuously(t, func() error { return echoOnce("", addr, rig.Timeout) })

	// The order shows, without a clock, that nobody waited for QUIC to fail.
	const failed = "QUIC is not available"
	must.Do(t, w.agent.WaitLog(failed))
	if log := w.agent.Log(); strings.Index(log, failed) < strings.Index(log, "transport=websocket") {
		t.Error("the agent connected only after QUIC had failed")
	}

	relay.Set(rig.Conditions{Delay: delay})
	w.wait(func(a rig.RDEAgent) bool { return a.Status.Agent.Transport == "quic" })
	rigtest.Expect(t, "DuplicateAgent", w.status.Condition("DuplicateAgent").Status == "True", false)
	stop()
	// The old tunnel lasts as long as its streams do.
	must.Do(t, echo(conn))
	conn.Close()
	must.Do(t, in.agentGateway.WaitMetric(0, "warren_gateway_agents", "transport=websocket"))
	dialEcho(t, addr)
}

func TestQUICSurvivesANewAddress(t *testing.T) {
	t.Parallel()
	in := up(t)
	in.transport = "quic"
	p := newPairServer(t)
	w, relay := in.exposeVia(p.Service)
	client, server := p.pair(w.addr("pair"))
	for range 3 {
		relay.Rebind()
		// The gateway can learn the new address only from the agent's next packet.
		must.Do(t, checkDelivery(client, server))
		must.Do(t, checkDelivery(server, client))
	}
	must.Do(t, sendAll(server, client))
	rigtest.Expect(t, "the number of tunnels", w.connections(), 1)
}
