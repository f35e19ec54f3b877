// Package metric declares the servers' Prometheus metrics. A label is declared with all of its
// values, so a process has the same series from its start, and rate() sees the first event of each
// series.
package metric

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// A Label is a name and the values that it can have.
type Label struct {
	name   string
	values []string
}

// By returns a Label.
func By[T ~string](name string, values ...T) Label {
	l := Label{name: name}
	for _, value := range values {
		l.values = append(l.values, string(value))
	}
	return l
}

// A Subsystem registers metrics whose names share a prefix.
type Subsystem struct {
	registry prometheus.Registerer
	factory  promauto.Factory
	prefix   string
}

// In returns the Subsystem for warren_NAME_*. With a nil registry its metrics
// work, but nothing reads them.
func In(registry prometheus.Registerer, name string) Subsystem {
	return Subsystem{registry, promauto.With(registry), "warren_" + name + "_"}
}

// Counter registers a counter without labels.
func (s Subsystem) Counter(name, help string) prometheus.Counter {
	return s.factory.NewCounter(prometheus.CounterOpts{Name: s.prefix + name, Help: help})
}

// Counters registers a counter for each combination of the labels' values.
func (s Subsystem) Counters(name, help string, labels ...Label) *prometheus.CounterVec {
	vec := s.factory.NewCounterVec(prometheus.CounterOpts{Name: s.prefix + name, Help: help}, labelNames(labels))
	initSeries(vec.WithLabelValues, labels)
	return vec
}

// CounterFunc registers a counter that is read at each scrape.
func (s Subsystem) CounterFunc(name, help string, read func() float64) {
	s.factory.NewCounterFunc(prometheus.CounterOpts{Name: s.prefix + name, Help: help}, read)
}

// Gauge registers a gauge without labels.
func (s Subsystem) Gauge(name, help string) prometheus.Gauge {
	return s.factory.NewGauge(prometheus.GaugeOpts{Name: s.prefix + name, Help: help})
}

// Gauges registers a gauge for each of a label's values.
func (s Subsystem) Gauges(name, help string, label Label) *prometheus.GaugeVec {
	vec := s.factory.NewGaugeVec(prometheus.GaugeOpts{Name: s.prefix + name, Help: help}, []string{label.name})
	initSeries(vec.WithLabelValues, []Label{label})
	return vec
}

// GaugeFunc registers a gauge that is read at each scrape.
func (s Subsystem) GaugeFunc(name, help string, read func() float64) {
	s.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: s.prefix + name, Help: help}, read)
}

// GaugesFunc registers a gauge for each of a label's values, all read by one call at each scrape. A
// value that read leaves out is zero, and any other key is ignored.
func (s Subsystem) GaugesFunc(name, help string, label Label, read func() map[string]float64) {
	if s.registry != nil {
		s.registry.MustRegister(gaugeCollector{prometheus.NewDesc(s.prefix+name, help, []string{label.name}, nil), label.values, read})
	}
}

// Flag registers a gauge that is 1 while isSet returns true, and otherwise 0.
func (s Subsystem) Flag(name, help string, isSet func() bool) {
	s.GaugeFunc(name, help, func() float64 {
		if isSet() {
			return 1
		}
		return 0
	})
}

// Histogram registers a histogram without labels.
func (s Subsystem) Histogram(name, help string, buckets []float64) prometheus.Histogram {
	return s.factory.NewHistogram(prometheus.HistogramOpts{Name: s.prefix + name, Help: help, Buckets: buckets})
}

// Histograms registers a histogram for each of a label's values.
func (s Subsystem) Histograms(name, help string, buckets []float64, label Label) *prometheus.HistogramVec {
	vec := s.factory.NewHistogramVec(prometheus.HistogramOpts{Name: s.prefix + name, Help: help, Buckets: buckets}, []string{label.name})
	initSeries(vec.WithLabelValues, []Label{label})
	return vec
}

func labelNames(labels []Label) (all []string) {
	for _, label := range labels {
		all = append(all, label.name)
	}
	return all
}

// initSeries creates every series whose label values begin with chosen.
func initSeries[T any](series func(values ...string) T, labels []Label, chosen ...string) {
	if len(chosen) == len(labels) {
		series(chosen...)
		return
	}
	for _, value := range labels[len(chosen)].values {
		initSeries(series, labels, append(chosen, value)...)
	}
}

type gaugeCollector struct {
	desc   *prometheus.Desc
	values []string
	read   func() map[string]float64
}

func (r gaugeCollector) Describe(to chan<- *prometheus.Desc) { to <- r.desc }

func (r gaugeCollector) Collect(to chan<- prometheus.Metric) {
	now := r.read()
	for _, value := range r.values {
		to <- prometheus.MustNewConstMetric(r.desc, prometheus.GaugeValue, now[value], value)
	}
}
