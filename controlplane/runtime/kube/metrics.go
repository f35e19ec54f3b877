package kube

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/warren-rde/warren/internal/metric"
)

const workspacesController, publicServiceController = "workspaces", "public-service"

// Metrics outlast a term. controller-runtime's own are in a global registry, with much else.
type Metrics struct {
	reconciles *prometheus.CounterVec
	seconds    *prometheus.HistogramVec
}

// NewMetrics registers the operator's.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	in, controllers := metric.In(registry, "operator"), metric.By("controller", workspacesController, publicServiceController)
	return &Metrics{
		reconciles: in.Counters("reconciles_total", "Times that the operator compared objects with their RDEAgents. A fault that shows in a status is not an error.",
			controllers, metric.By("outcome", "done", "requeued", "error")),
		seconds: in.Histograms("reconcile_seconds", "Time that one reconciliation by the operator took.", prometheus.ExponentialBuckets(0.001, 4, 9), controllers),
	}
}

func (m *Metrics) observe(controller string, r reconcile.Reconciler) reconcile.Reconciler {
	return reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		began := time.Now()
		result, err := r.Reconcile(ctx, request)
		outcome := "done"
		if err != nil {
			outcome = "error"
		} else if !result.IsZero() {
			outcome = "requeued"
		}
		m.reconciles.WithLabelValues(controller, outcome).Inc()
		m.seconds.WithLabelValues(controller).Observe(time.Since(began).Seconds())
		return result, err
	})
}
