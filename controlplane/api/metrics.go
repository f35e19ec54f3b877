package api

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/internal/metric"
)

// otherMethod stands for all that the API does not have, since a client can make up any.
const otherMethod = "other"

var methodLabels = []string{http.MethodGet, http.MethodPut, http.MethodPatch, http.MethodPost, http.MethodDelete, otherMethod}

type metrics struct {
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) metrics {
	in, methods := metric.In(registry, "core"), metric.By("method", methodLabels...)
	return metrics{
		requests: in.Counters("requests_total", "Requests to the API, by class of status.", methods, metric.By("code", "2xx", "3xx", "4xx", "5xx")),
		seconds:  in.Histograms("request_seconds", "Time from an API request's header to its response's.", prometheus.ExponentialBuckets(0.001, 3, 10), methods),
	}
}

// observe counts a request as its answer begins, because a log may be followed for days.
func (m metrics) observe(w http.ResponseWriter, r *http.Request) *observedWriter {
	began, method := time.Now(), r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	} else if !slices.Contains(methodLabels, method) {
		method = otherMethod
	}
	return &observedWriter{ResponseWriter: w, answered: func(status int) {
		m.requests.WithLabelValues(method, strconv.Itoa(min(max(status/100, 2), 5))+"xx").Inc()
		m.seconds.WithLabelValues(method).Observe(time.Since(began).Seconds())
	}}
}

type observedWriter struct {
	http.ResponseWriter
	answered func(status int)
	// status is zero until the answer has begun.
	status int
}

func (w *observedWriter) begin(status int) {
	if w.status == 0 {
		w.status = status
		w.answered(status)
	}
}

func (w *observedWriter) WriteHeader(status int) {
	w.begin(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *observedWriter) Write(p []byte) (int, error) {
	w.begin(http.StatusOK)
	return w.ResponseWriter.Write(p)
}

func (w *observedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
