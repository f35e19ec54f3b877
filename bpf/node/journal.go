//go:build linux

package node

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/warren-rde/warren/internal/coordination"
)

// summaryInterval is the least time between two lines about routine traffic with etcd.
const summaryInterval = 30 * time.Second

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
	const prefix = "warren_node_"
	with := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return with.NewGauge(prometheus.GaugeOpts{Name: prefix + name, Help: help})
	}
	with.NewCounterFunc(prometheus.CounterOpts{
		Name: prefix + "lost_packets_total", Help: "Packets that were dropped instead of held, because they came faster than the daemon took them.",
	}, func() float64 { return float64(lost()) })
	m := &metrics{
		services:  gauge("services", "Services that are watched."),
		heldBytes: gauge("held_bytes", "Memory that held packets take."),
		blind:     gauge("blind", "1 while the node misses traffic, and so keeps every Service awake."),
		connected: gauge("etcd_connected", "1 while it follows the service list."),
		packets: with.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "held_packets_total", Help: "Packets that were held, by what became of them: released, repeated, over_limit, expired, removed or failed.",
		}, []string{"outcome"}),
		pushed: with.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "pushed_total", Help: "Writes to etcd, by kind: activity or wake.",
		}, []string{"kind"}),
		holdSeconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "hold_seconds", Help: "How long released packets had been held.", Buckets: prometheus.ExponentialBuckets(0.01, 3, 10),
		}),
	}
	for _, outcome := range []string{"released", "repeated", "over_limit", "expired", "removed", "failed"} {
		m.packets.WithLabelValues(outcome)
	}
	m.pushed.WithLabelValues("activity")
	m.pushed.WithLabelValues("wake")
	return m
}

// A journal tells the log and the metrics how the node is doing.
type journal struct {
	logger         *slog.Logger
	metrics        *metrics
	connected      atomic.Bool
	reports, wakes atomic.Int64

	// These belong to the daemon's loop.
	changes                int
	lastPushed, lastPulled time.Time
	lastProblem            string
}

func (j *journal) connection(err error) {
	j.connected.Store(err == nil)
	j.metrics.connected.Set(gaugeOf(err == nil))
}

func gaugeOf(on bool) float64 {
	if on {
		return 1
	}
	return 0
}

func (j *journal) pushed(kind coordination.Kind, count int) {
	label, unlogged := "activity", &j.reports
	if kind == coordination.Wakes {
		label, unlogged = "wake", &j.wakes
	}
	j.metrics.pushed.WithLabelValues(label).Add(float64(count))
	unlogged.Add(int64(count))
}

func (j *journal) pulled(batch coordination.Batch, services int) {
	if batch.Ends {
		j.logger.Info("Pulled the service list from etcd", "services", services, "revision", batch.Revision)
	}
	if batch.Listing {
		return
	}
	j.changes += len(batch.Changes)
	for _, change := range batch.Changes {
		if s := change.Service; s != nil {
			j.logger.Debug("Pulled a Service from etcd", "service", s.Namespace+"/"+s.Name, "phase", s.Phase, "revision", change.Revision)
		}
	}
}

func (j *journal) summarize() {
	if j.reports.Load()+j.wakes.Load() > 0 && time.Since(j.lastPushed) >= summaryInterval {
		j.logger.Info("Pushed to etcd", "activity_reports", j.reports.Swap(0), "wake_requests", j.wakes.Swap(0))
		j.lastPushed = time.Now()
	}
	if j.changes > 0 && time.Since(j.lastPulled) >= summaryInterval {
		j.logger.Info("Pulled from etcd", "service_changes", j.changes)
		j.changes, j.lastPulled = 0, time.Now()
	}
}

func (j *journal) problem(problem string) {
	switch problem {
	case j.lastProblem:
	case "":
		j.logger.Info("the node sees all traffic again")
	default:
		j.logger.Error("the node misses traffic, so no Service will be put to sleep", "error", problem)
	}
	j.lastProblem = problem
	j.metrics.blind.Set(gaugeOf(problem != ""))
}
