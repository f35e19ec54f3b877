package dataplane

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/metric"
	"github.com/warren-rde/warren/internal/tunnel"
)

var protocolLabels = [...]string{
	forwarded:                        "mesh",
	gatewaypb.Protocol_PROTOCOL_TCP:  "tcp",
	gatewaypb.Protocol_PROTOCOL_HTTP: "http",
}

// refusalReasons has every problem's reason, and those for which no answer can be given.
var refusalReasons = []string{
	"address", "agent_descriptor_limit", "agent_limit", "agent_token", "asleep", "bad_method", "bad_response", "bad_token", "client_limit", "cross_site",
	"descriptor_limit", "draining", "handshake_limit", "loop", "mesh_handshake", "no_agent", "no_control_plane", "no_https", "no_proxy_header",
	"no_route", "no_token", "no_upstream", "not_found", "not_listening", "not_shared", "not_websocket", "other_workload",
	"port_not_allowed", "sign_in_failed", "suspended", "tunnel_lost", "unknown_host", "unknown_service", "upstream_failed",
	"upstream_timeout", "wake_failed", "wake_limit", "wake_timeout", "waking", "workload_limit",
}

// metrics has no label for a workload, so its size does not follow the fleet's.
type metrics struct {
	agents    *prometheus.GaugeVec
	arrivals  *prometheus.CounterVec
	open      [len(protocolLabels)]prometheus.Gauge
	opened    [len(protocolLabels)]prometheus.Counter
	refusals  *prometheus.CounterVec
	held      prometheus.Counter
	shed      prometheus.Counter
	waiting   prometheus.Gauge
	wakeWait  prometheus.Histogram
	stale     prometheus.Counter
	responses [6]prometheus.Counter // by first digit
	latency   prometheus.Histogram
	tunnels   tunnel.Meter
}

func newMetrics(registry prometheus.Registerer, connected func() bool) *metrics {
	in := metric.In(registry, "gateway")
	transports, protocols := metric.By("transport", tunnel.WebSocket, tunnel.QUIC), metric.By("protocol", protocolLabels[:]...)
	m := &metrics{
		agents:   in.Gauges("agents", "Sessions that agents have with this gateway.", transports),
		arrivals: in.Counters("agent_connects_total", "Sessions that agents have begun with this gateway.", transports),
		refusals: in.Counters("refusals_total", "Connections, requests and agents that were turned away or could not be served.", metric.By("reason", refusalReasons...)),
		held:     in.Counter("held_total", "Connections and requests that had to wait for an agent."),
		shed:     in.Counter("shed_total", "Idle connections that were closed to free a file descriptor."),
		stale:    in.Counter("mesh_misses_total", "Times that another gateway could not be reached or did not hold the agent."),
		waiting:  in.Gauge("waiting", "Connections and requests that are waiting for a workload to wake."),
		wakeWait: in.Histogram("wake_wait_seconds", "Time that a connection or request waited until its service was up.", prometheus.ExponentialBuckets(0.05, 2.5, 10)),
		latency:  in.Histogram("http_response_seconds", "Time from an HTTP request's header to its response's.", prometheus.ExponentialBuckets(0.001, 4, 8)),
	}

	open := in.Gauges("connections", "Open TCP connections, running HTTP requests, and streams forwarded from other gateways.", protocols)
	opened := in.Counters("accepted_total", "TCP connections, HTTP requests and forwarded streams that passed the access check.", protocols)
	for protocol, label := range protocolLabels {
		m.open[protocol], m.opened[protocol] = open.WithLabelValues(label), opened.WithLabelValues(label)
	}
	responses := in.Counters("http_responses_total", "HTTP responses, by class of status.", metric.By("code", "1xx", "2xx", "3xx", "4xx", "5xx"))
	for digit := 1; digit <= 5; digit++ {
		m.responses[digit] = responses.WithLabelValues(strconv.Itoa(digit) + "xx")
	}

	in.CounterFunc("tunnel_sent_bytes_total", "Bytes sent to agents.", func() float64 { return float64(m.tunnels.Sent.Load()) })
	in.CounterFunc("tunnel_received_bytes_total", "Bytes received from agents.", func() float64 { return float64(m.tunnels.Received.Load()) })
	in.Flag("control_plane_connected", "1 while the gateway has a control plane.", connected)
	return m
}

func (m *metrics) observeResponse(status int, took time.Duration) {
	m.responses[min(max(status/100, 1), 5)].Inc()
	m.latency.Observe(took.Seconds())
}
