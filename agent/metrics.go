package agent

import (
	"bytes"
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/warren-rde/warren/internal/logging"
	"github.com/warren-rde/warren/internal/tunnel"
)

// counters holds the metrics of the agent's tunnels.
type counters struct {
	webSocketSessions, quicSessions atomic.Int64
	connects, failures              atomic.Int64
	tunnels                         tunnel.Meter
}

func (c *counters) sessions(transport string) *atomic.Int64 {
	if transport == tunnel.QUIC {
		return &c.quicSessions
	}
	return &c.webSocketSessions
}

// Metrics returns the agent's metrics in Prometheus's text format. The page is written by hand
// because the client library would make the program a quarter larger, on disk and in memory, and
// every workload has an agent.
func (a *Agent) Metrics() []byte {
	var page bytes.Buffer
	family := func(name, kind, help string) (sample func(labels string, value int64)) {
		fmt.Fprintf(&page, "# HELP warren_%s %s\n# TYPE warren_%[1]s %[3]s\n", name, help, kind)
		return func(labels string, value int64) { fmt.Fprintf(&page, "warren_%s%s %d\n", name, labels, value) }
	}
	c := &a.counters

	family("build_info", "gauge", "1, with the program's version in the labels.")(fmt.Sprintf("{goversion=%q,version=%q}", runtime.Version(), a.hello.Build), 1)
	sessions := family("agent_sessions", "gauge", "Sessions that the agent has with gateways. An old one stays until its streams have ended.")
	for _, transport := range []string{tunnel.WebSocket, tunnel.QUIC} {
		sessions(fmt.Sprintf("{transport=%q}", transport), c.sessions(transport).Load())
	}
	connects := family("agent_connects_total", "counter", "The agent's attempts to connect to a gateway. A failed try of QUIC beside a working session does not count.")
	connects(`{outcome="connected"}`, c.connects.Load())
	connects(`{outcome="failed"}`, c.failures.Load())

	family("agent_connections", "gauge", "Connections that the agent has open to its services.")("", a.ports.Open.Load())
	family("agent_detached", "gauge", "Connections that have been interrupted, and wait to be resumed.")("", int64(a.resumable.Detached.Len()))
	streams := family("agent_streams_total", "counter", "Streams from gateways, by whether the agent could join each to its service.")
	streams(`{outcome="served"}`, a.ports.Served.Load())
	streams(`{outcome="refused"}`, a.ports.Refused.Load())
	family("agent_tunnel_sent_bytes_total", "counter", "Bytes that the agent sent to gateways.")("", c.tunnels.Sent.Load())
	family("agent_tunnel_received_bytes_total", "counter", "Bytes that the agent received from gateways.")("", c.tunnels.Received.Load())
	family("agent_dropped_datagrams_total", "counter", "Datagrams from UDP services that a tunnel had no room for.")("", c.tunnels.Dropped.Load())

	family("log_dropped_lines_total", "counter", logging.DroppedHelp)("", logging.Stderr.Dropped())

	states, _ := a.ports.Readiness()
	counts := map[tunnel.Readiness]int64{}
	for _, state := range states {
		counts[state]++
	}
	services := family("agent_services", "gauge", "The workload's services, by whether something listens on their ports.")
	for _, state := range []tunnel.Readiness{tunnel.Up, tunnel.Down, tunnel.NotAllowed} {
		services(fmt.Sprintf("{state=%q}", state), counts[state])
	}

	var asleep int64
	if report, _ := a.sleep.Report(); report.State == tunnel.Dormant || report.State == tunnel.Exited {
		asleep = 1
	}
	family("agent_asleep", "gauge", "1 while the workload is asleep, or its command has exited.")("", asleep)
	return page.Bytes()
}
