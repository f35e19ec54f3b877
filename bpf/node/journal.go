//go:build linux

package node

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/coordination"
)

// summaryInterval is the least time between two lines about routine traffic with etcd.
const summaryInterval = 30 * time.Second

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
