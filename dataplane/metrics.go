package dataplane

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/tunnel"
)

var protocolLabels = [...]string{
	forwarded:                        "mesh",
	gatewaypb.Protocol_PROTOCOL_TCP:  "tcp",
	gatewaypb.Protocol_PROTOCOL_HTTP: "http",
}

// metrics has no label for a workload, so its size does not follow the fleet's.
type metrics struct {
	agents    *prometheus.GaugeVec
	open      [len(protocolLabels)]prometheus.Gauge
	opened    [len(protocolLabels)]prometheus.Counter
	refusals  *prometheus.CounterVec
	held      prometheus.Counter
	waiting   prometheus.Gauge
	wakeWait  prometheus.Histogram
	stale     prometheus.Counter
	responses [6]prometheus.Counter // by first digit
	latency   prometheus.Histogram
	tunnels   tunnel.Meter
}

func newMetrics(registry prometheus.Registerer, connected func() bool) *metrics {
	with := promauto.With(registry)
	opts := func(name, help string) prometheus.Opts {
		return prometheus.Opts{Name: "warren_gateway_" + name, Help: help}
	}
	counter := func(name, help string) prometheus.CounterOpts { return prometheus.CounterOpts(opts(name, help)) }
	gauge := func(name, help string) prometheus.GaugeOpts { return prometheus.GaugeOpts(opts(name, help)) }

	m := &metrics{
		agents:   with.NewGaugeVec(gauge("agents", "Agents' sessions."), []string{"transport"}),
		refusals: with.NewCounterVec(counter("refusals_total", "Connections, requests and agents that were turned away."), []string{"reason"}),
		held:     with.NewCounter(counter("held_total", "Connections that had to wait for an agent.")),
		stale:    with.NewCounter(counter("mesh_misses_total", "Times that another gateway could not be reached or did not hold the agent.")),
		waiting:  with.NewGauge(gauge("waiting", "Connections and requests that are waiting for a workload to wake.")),
		wakeWait: with.NewHistogram(prometheus.HistogramOpts{
			Name: "warren_gateway_wake_wait_seconds", Help: "Time that a connection or request waited until its service was up.",
			Buckets: prometheus.ExponentialBuckets(0.05, 2.5, 10),
		}),
		latency: with.NewHistogram(prometheus.HistogramOpts{
			Name: "warren_gateway_http_response_seconds", Help: "Time from a request's header to its response's.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
		}),
	}
	m.agents.WithLabelValues(tunnel.WebSocket)
	m.agents.WithLabelValues(tunnel.QUIC)

	open := with.NewGaugeVec(gauge("connections", "Open TCP connections, running HTTP requests, and streams forwarded from other gateways."), []string{"protocol"})
	opened := with.NewCounterVec(counter("accepted_total", "TCP connections, HTTP requests and forwarded streams that passed the access check."), []string{"protocol"})
	for protocol, label := range protocolLabels {
		m.open[protocol], m.opened[protocol] = open.WithLabelValues(label), opened.WithLabelValues(label)
	}
	responses := with.NewCounterVec(counter("http_responses_total", "HTTP responses by class of status."), []string{"code"})
	for digit := 1; digit <= 5; digit++ {
		m.responses[digit] = responses.WithLabelValues(strconv.Itoa(digit) + "xx")
	}

	with.NewCounterFunc(counter("tunnel_sent_bytes_total", "Bytes sent to agents."),
		func() float64 { return float64(m.tunnels.Sent.Load()) })
	with.NewCounterFunc(counter("tunnel_received_bytes_total", "Bytes received from agents."),
		func() float64 { return float64(m.tunnels.Received.Load()) })
	with.NewGaugeFunc(gauge("control_plane_connected", "1 while the gateway has a control plane, and otherwise 0."), func() float64 {
		if connected() {
			return 1
		}
		return 0
	})
	return m
}

func (m *metrics) observeResponse(status int, took time.Duration) {
	m.responses[min(max(status/100, 1), 5)].Inc()
	m.latency.Observe(took.Seconds())
}
