package acmecert

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/internal/metric"
)

// Metrics count hosts. They are apart from a Keeper so that every replica has them.
type Metrics struct{ waiting, certified, failing prometheus.Gauge }

// NewMetrics registers them.
func NewMetrics(registerer prometheus.Registerer) Metrics {
	hosts := metric.In(registerer, "controlplane").Gauges("acme_hosts",
		"With automatic certificates, the hosts that are waiting for their first, are certified, or are failing to get or renew one.",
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
