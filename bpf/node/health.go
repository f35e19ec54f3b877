//go:build linux

package node

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/internal/metric"
)

// summaryInterval is the least time between two lines about routine traffic with etcd.
const summaryInterval = 30 * time.Second

// health reports the node's state to the log and the metrics.
type health struct {
	logger *slog.Logger

	services, heldBytes  prometheus.Gauge
	packets, pushedTotal *prometheus.CounterVec
	holdSeconds          prometheus.Histogram

	connected, blind atomic.Bool
	reports, wakes   atomic.Int64

	// These belong to the daemon's loop.
	changes                int
	lastPushed, lastPulled time.Time
	lastProblem            string
}

// DescribeMetrics registers the metrics without a running daemon, for the generated reference.
func DescribeMetrics(registry prometheus.Registerer) {
	newHealth(registry, nil, func() uint64 { return 0 })
}

func newHealth(registry prometheus.Registerer, logger *slog.Logger, lost func() uint64) *health {
	in := metric.In(registry, "node")
	h := &health{
		logger:    logger,
		services:  in.Gauge("services", "Services whose traffic the node watches."),
		heldBytes: in.Gauge("held_bytes", "Memory taken by the packets that are held while Services wake."),
		packets: in.Counters("held_packets_total", "Packets for sleeping Services, by what became of each.",
			metric.By("outcome", "released", "repeated", "over_limit", "expired", "removed", "failed")),
		pushedTotal: in.Counters("pushed_total", "Reports of activity, and requests for a wake, that the node wrote to etcd.", metric.By("kind", "activity", "wake")),
		holdSeconds: in.Histogram("hold_seconds", "Time for which released packets had been held.", prometheus.ExponentialBuckets(0.01, 3, 10)),
	}
	in.CounterFunc("lost_packets_total", "Packets that were dropped instead of held, because they came faster than the daemon took them.",
		func() float64 { return float64(lost()) })
	in.Flag("blind", "1 while the node misses traffic, and so keeps every Service awake.", h.blind.Load)
	in.Flag("etcd_connected", "1 while the node follows the service list in etcd.", h.connected.Load)
	return h
}

func (h *health) setConnected(err error) { h.connected.Store(err == nil) }

func (h *health) pushed(kind coordination.Kind, count int) {
	label, unlogged := "activity", &h.reports
	if kind == coordination.Wakes {
		label, unlogged = "wake", &h.wakes
	}
	h.pushedTotal.WithLabelValues(label).Add(float64(count))
	unlogged.Add(int64(count))
}

func (h *health) pulled(batch coordination.Batch, services int) {
	if batch.Ends {
		h.logger.Info("Pulled the service list from etcd", "services", services, "revision", batch.Revision)
	}
	if batch.Listing {
		return
	}
	h.changes += len(batch.Changes)
	for _, change := range batch.Changes {
		if s := change.Service; s != nil {
			h.logger.Debug("Pulled a Service from etcd", "service", s.Namespace+"/"+s.Name, "phase", s.Phase.String(), "revision", change.Revision)
		}
	}
}

func (h *health) summarize() {
	if h.reports.Load()+h.wakes.Load() > 0 && time.Since(h.lastPushed) >= summaryInterval {
		h.logger.Info("Pushed to etcd", "activity_reports", h.reports.Swap(0), "wake_requests", h.wakes.Swap(0))
		h.lastPushed = time.Now()
	}
	if h.changes > 0 && time.Since(h.lastPulled) >= summaryInterval {
		h.logger.Info("Pulled from etcd", "service_changes", h.changes)
		h.changes, h.lastPulled = 0, time.Now()
	}
}

func (h *health) setProblem(problem string) {
	switch problem {
	case h.lastProblem:
	case "":
		h.logger.Info("the node sees all traffic again")
	default:
		h.logger.Error("the node misses traffic, so no Service will be put to sleep", "error", problem)
	}
	h.lastProblem = problem
	h.blind.Store(problem != "")
}
