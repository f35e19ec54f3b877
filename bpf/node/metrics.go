//go:build linux

package node

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/internal/metric"
)

type metrics struct {
	services, heldBytes, blind, connected prometheus.Gauge
	packets, pushed                       *prometheus.CounterVec
	holdSeconds                           prometheus.Histogram
}

// DescribeMetrics registers a daemon's metrics without one, for the manual.
func DescribeMetrics(registry prometheus.Registerer) {
	newMetrics(registry, func() uint64 { return 0 })
}

func newMetrics(registry prometheus.Registerer, lost func() uint64) *metrics {
	in := metric.In(registry, "node")
	in.CounterFunc("lost_packets_total", "Packets that were dropped instead of held, because they came faster than the daemon took them.",
		func() float64 { return float64(lost()) })
	return &metrics{
		services:  in.Gauge("services", "Services whose traffic the node watches."),
		heldBytes: in.Gauge("held_bytes", "Memory taken by the packets that are held while Services wake."),
		blind:     in.Gauge("blind", "1 while the node misses traffic, and so keeps every Service awake."),
		connected: in.Gauge("etcd_connected", "1 while the node follows the service list in etcd."),
		packets: in.Counters("held_packets_total", "Packets for sleeping Services, by what became of each.",
			metric.By("outcome", "released", "repeated", "over_limit", "expired", "removed", "failed")),
		pushed:      in.Counters("pushed_total", "Reports of activity, and requests for a wake, that the node wrote to etcd.", metric.By("kind", "activity", "wake")),
		holdSeconds: in.Histogram("hold_seconds", "Time for which released packets had been held.", prometheus.ExponentialBuckets(0.01, 3, 10)),
	}
}
