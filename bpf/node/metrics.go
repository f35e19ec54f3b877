//go:build linux

package node

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/internal/metric"
)

type metrics struct {
	services, heldBytes prometheus.Gauge
	packets, pushed     *prometheus.CounterVec
	holdSeconds         prometheus.Histogram
}

// DescribeMetrics registers the metrics without a running daemon, for the generated reference.
func DescribeMetrics(registry prometheus.Registerer) {
	newMetrics(registry, new(health), func() uint64 { return 0 })
}

func newMetrics(registry prometheus.Registerer, h *health, lost func() uint64) *metrics {
	in := metric.In(registry, "node")
	in.CounterFunc("lost_packets_total", "Packets that were dropped instead of held, because they came faster than the daemon took them.",
		func() float64 { return float64(lost()) })
	in.Flag("blind", "1 while the node misses traffic, and so keeps every Service awake.", h.blind.Load)
	in.Flag("etcd_connected", "1 while the node follows the service list in etcd.", h.connected.Load)
	return &metrics{
		services:  in.Gauge("services", "Services whose traffic the node watches."),
		heldBytes: in.Gauge("held_bytes", "Memory taken by the packets that are held while Services wake."),
		packets: in.Counters("held_packets_total", "Packets for sleeping Services, by what became of each.",
			metric.By("outcome", "released", "repeated", "over_limit", "expired", "removed", "failed")),
		pushed:      in.Counters("pushed_total", "Reports of activity, and requests for a wake, that the node wrote to etcd.", metric.By("kind", "activity", "wake")),
		holdSeconds: in.Histogram("hold_seconds", "Time for which released packets had been held.", prometheus.ExponentialBuckets(0.01, 3, 10)),
	}
}
