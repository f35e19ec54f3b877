package instance

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/metric"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/internal/udp"
)

// ProtocolLabels names the protocols in metrics and logs. A stream that another gateway
// forwards has no protocol of its own.
var ProtocolLabels = [...]string{
	gatewaypb.Protocol_PROTOCOL_UNSPECIFIED: "mesh",
	gatewaypb.Protocol_PROTOCOL_TCP:         "tcp",
	gatewaypb.Protocol_PROTOCOL_HTTP:        "http",
	gatewaypb.Protocol_PROTOCOL_SSH:         "ssh",
	gatewaypb.Protocol_PROTOCOL_UDP:         "udp",
}

// refusalReasons lists the reason of every problem, and of the refusals that get no answer.
var refusalReasons = []string{
	"address", "agent_descriptor_limit", "agent_limit", "agent_token", "asleep", "bad_method", "bad_response", "bad_token", "cannot_resume", "client_limit", "cross_site",
	"descriptor_limit", "draining", "handshake_limit", "login_expired", "loop", "mesh_handshake", "no_agent", "no_control_plane", "no_https", "no_proxy_header",
	"no_route", "no_token", "no_upstream", "not_found", "not_listening", "not_shared", "not_websocket", "other_workload",
	"port_not_allowed", "sign_in_failed", "ssh_off", "suspended", "tunnel_lost", "udp_off", "unknown_host", "unknown_service", "upstream_failed",
	"upstream_timeout", "wake_failed", "wake_limit", "wake_timeout", "waking", "workload_limit",
}

// Metrics has no label for a workload, so that its size does not grow with the fleet.
type Metrics struct {
	Agents                 *prometheus.GaugeVec
	AgentConnects          *prometheus.CounterVec
	Held, Shed, MeshMisses prometheus.Counter
	Waiting, Detached      prometheus.Gauge
	Resumptions            *prometheus.CounterVec
	WakeWait               prometheus.Histogram
	Tunnels                tunnel.Meter
	Datagrams              udp.Counters

	open      [len(ProtocolLabels)]prometheus.Gauge
	accepted  [len(ProtocolLabels)]prometheus.Counter
	refusals  *prometheus.CounterVec
	responses [6]prometheus.Counter // by the status's first digit
	latency   prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer) *Metrics {
	in := metric.In(registry, "gateway")
	transports, protocols := metric.By("transport", tunnel.WebSocket, tunnel.QUIC), metric.By("protocol", ProtocolLabels[:]...)
	m := &Metrics{
		Agents:        in.Gauges("agents", "Sessions that agents have with this gateway.", transports),
		AgentConnects: in.Counters("agent_connects_total", "Sessions that agents have begun with this gateway.", transports),
		Held:          in.Counter("held_total", "Connections and requests that had to wait for an agent."),
		Shed:          in.Counter("shed_total", "Idle connections that were closed to free a file descriptor."),
		MeshMisses:    in.Counter("mesh_misses_total", "Times that another gateway could not be reached or did not hold the agent."),
		Waiting:       in.Gauge("waiting", "Connections and requests that are waiting for a workload to wake."),
		Detached:      in.Gauge("detached", "Connections of plain clients that are waiting for their agent's tunnel to come back."),
		Resumptions:   in.Counters("resumptions_total", "Interruptions of plain clients' connections, by how they ended.", metric.By("result", "resumed", "failed")),
		WakeWait:      in.Histogram("wake_wait_seconds", "Time that a connection or request waited until its service was up.", prometheus.ExponentialBuckets(0.05, 2.5, 10)),
		refusals:      in.Counters("refusals_total", "Connections, requests and agents that were turned away or could not be served.", metric.By("reason", refusalReasons...)),
		latency:       in.Histogram("http_response_seconds", "Time from an HTTP request's header to its response's.", prometheus.ExponentialBuckets(0.001, 4, 8)),
	}

	open := in.Gauges("connections", "Open TCP connections, UDP flows, running HTTP requests, and streams forwarded from other gateways.", protocols)
	accepted := in.Counters("accepted_total", "TCP connections, UDP flows, HTTP requests and forwarded streams that passed the access check.", protocols)
	for protocol, label := range ProtocolLabels {
		m.open[protocol], m.accepted[protocol] = open.WithLabelValues(label), accepted.WithLabelValues(label)
	}
	responses := in.Counters("http_responses_total", "HTTP responses, by class of status.", metric.By("code", "1xx", "2xx", "3xx", "4xx", "5xx"))
	for digit := 1; digit <= 5; digit++ {
		m.responses[digit] = responses.WithLabelValues(strconv.Itoa(digit) + "xx")
	}

	in.CounterFunc("tunnel_sent_bytes_total", "Bytes sent to agents.", func() float64 { return float64(m.Tunnels.Sent.Load()) })
	in.CounterFunc("tunnel_received_bytes_total", "Bytes received from agents.", func() float64 { return float64(m.Tunnels.Received.Load()) })
	datagrams := &m.Datagrams
	in.CounterFunc("udp_received_datagrams_total", "Datagrams received on the ports of UDP services.", func() float64 { return float64(datagrams.Received.Load()) })
	in.CounterFunc("udp_sent_datagrams_total", "Datagrams sent from the ports of UDP services.", func() float64 { return float64(datagrams.Sent.Load()) })
	in.CounterFunc("udp_dropped_datagrams_total", "Datagrams that were refused, or that a port or an agent's tunnel had no room for.", func() float64 {
		return float64(datagrams.Dropped.Load() + m.Tunnels.Dropped.Load())
	})
	in.CounterFunc("udp_evicted_flows_total", "UDP flows that were ended to make room for newer ones.", func() float64 { return float64(datagrams.Evicted.Load()) })
	return m
}

// Opened counts a connection or request that was let in.
func (m *Metrics) Opened(protocol gatewaypb.Protocol) {
	m.accepted[protocol].Inc()
	m.open[protocol].Inc()
}

// Closed counts the end of what Opened counted.
func (m *Metrics) Closed(protocol gatewaypb.Protocol) { m.open[protocol].Dec() }

// Refused counts a refusal, whose reason must be among refusalReasons.
func (m *Metrics) Refused(reason string) { m.refusals.WithLabelValues(reason).Inc() }

// Responded counts an HTTP response.
func (m *Metrics) Responded(status int, took time.Duration) {
	m.responses[min(max(status/100, 1), 5)].Inc()
	m.latency.Observe(took.Seconds())
}
