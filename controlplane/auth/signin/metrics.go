package signin

import (
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/internal/metric"
)

type metrics struct {
	logins, refreshes  *prometheus.CounterVec
	refusals, failures prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) metrics {
	in := metric.In(registry, "signin")
	return metrics{
		logins:    in.Counters("logins_total", "Successful sign-ins, by method.", metric.By("with", "provider", "device code", "token", "link")),
		refreshes: in.Counters("refreshes_total", "Requests to the identity provider to confirm that a user's logins are still valid.", metric.By("outcome", "confirmed", "withdrawn", "failed")),
		refusals:  in.Counter("refusals_total", "Attempts to sign in that were refused."),
		failures:  in.Counter("errors_total", "Attempts to sign in that failed because of an error in the store or the identity provider."),
	}
}

func (m metrics) countFailure(status int) {
	if status >= http.StatusInternalServerError {
		m.failures.Inc()
	} else {
		m.refusals.Inc()
	}
}

func (m metrics) countRefresh(err error) {
	outcome := "confirmed"
	if errors.Is(err, errWithdrawn) {
		outcome = "withdrawn"
	} else if err != nil {
		outcome = "failed"
	}
	m.refreshes.WithLabelValues(outcome).Inc()
}
