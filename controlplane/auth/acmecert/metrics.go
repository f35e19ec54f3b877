package acmecert

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/internal/metric"
)

// Metrics count hosts by state. They are separate from Renewer so that a replica without ACME has
// the same series.
type Metrics struct{ waiting, certified, failing prometheus.Gauge }

// NewMetrics registers the metrics.
func NewMetrics(registerer prometheus.Registerer) Metrics {
	hosts := metric.In(registerer, "controlplane").Gauges("acme_hosts",
		"Hosts that use automatic certificates. A host is waiting for its first certificate, is certified, or is failing to get or renew its certificate.",
		metric.By("state", "waiting", "certified", "failing"))
	return Metrics{hosts.WithLabelValues("waiting"), hosts.WithLabelValues("certified"), hosts.WithLabelValues("failing")}
}

// count adds to the number of hosts that are in h's state.
func (m Metrics) count(h *host, n float64) {
	switch {
	case h.failing:
		m.failing.Add(n)
	case h.leaf == nil:
		m.waiting.Add(n)
	default:
		m.certified.Add(n)
	}
}
