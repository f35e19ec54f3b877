package signin

import (
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/internal/metric"
)

type metrics struct {
	logins, refreshes *prometheus.CounterVec
	refusals, faults  prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) metrics {
	in := metric.In(registry, "signin")
	return metrics{
		logins:    in.Counters("logins_total", "Logins that were granted.", metric.By("with", "provider", "device code", "token", "link")),
		refreshes: in.Counters("refreshes_total", "Times that the identity provider was asked whether a person's logins still stand.", metric.By("outcome", "confirmed", "withdrawn", "failed")),
		refusals:  in.Counter("refusals_total", "Attempts to sign in that were refused."),
		faults:    in.Counter("errors_total", "Attempts to sign in that failed for a fault of the store or the identity provider."),
	}
}

func (m metrics) countFailure(status int) {
	if status >= http.StatusInternalServerError {
		m.faults.Inc()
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
