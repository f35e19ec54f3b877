package runtime

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/workqueue"
	"github.com/warren-rde/warren/internal/metric"
)

const (
	// RecheckInterval is how soon to look again at a problem whose end no watch announces.
	RecheckInterval = 10 * time.Second
	// staleRetry gives a cache time to catch up with a write.
	staleRetry       = 200 * time.Millisecond
	reconcileTimeout = 2 * time.Minute
)

// The names of the loops, as metrics have them.
const (
	workspacesController    = "workspaces"
	PublicServiceController = "public-service"
)

// Metrics count reconciliations, across terms.
type Metrics struct {
	reconciles *prometheus.CounterVec
	seconds    *prometheus.HistogramVec
}

// NewMetrics registers the metrics.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	in, controllers := metric.In(registry, "operator"), metric.By("controller", workspacesController, PublicServiceController)
	return &Metrics{
		reconciles: in.Counters("reconciles_total", "Times that the operator compared objects with their RDEAgents. A fault that shows in a status is not an error.",
			controllers, metric.By("outcome", "done", "requeued", "error")),
		seconds: in.Histograms("reconcile_seconds", "Time that one reconciliation by the operator took.", prometheus.ExponentialBuckets(0.001, 4, 9), controllers),
	}
}

// NewQueue returns the queue of a loop that lasts until ctx ends. It counts, logs and retries the
// calls of reconcile.
func (t Term) NewQueue(ctx context.Context, controller string, workers int, reconcile func(context.Context, types.NamespacedName) (time.Duration, error)) *workqueue.Queue[types.NamespacedName] {
	return workqueue.New(ctx, workqueue.Config[types.NamespacedName]{
		Workers: workers, Timeout: reconcileTimeout, MinRetry: staleRetry, MaxRetry: 3 * RecheckInterval,
		Failed: func(name types.NamespacedName, err error) {
			t.Logger.Error("Reconciler error", "controller", controller, "namespace", name.Namespace, "name", name.Name, "error", err)
		},
		Reconcile: func(attempt context.Context, name types.NamespacedName) (time.Duration, error) {
			began := time.Now()
			again, err := reconcile(attempt, name)
			if errors.Is(err, ErrStale) {
				again, err = staleRetry, nil
			}
			outcome := "done"
			if err != nil && ctx.Err() == nil {
				outcome = "error"
			} else if again > 0 {
				outcome = "requeued"
			}
			t.Metrics.reconciles.WithLabelValues(controller, outcome).Inc()
			t.Metrics.seconds.WithLabelValues(controller).Observe(time.Since(began).Seconds())
			return again, err
		},
	})
}
