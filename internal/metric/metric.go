// Package metric declares the servers' Prometheus metrics. A label comes with all
// of its values, so that a process has the same series from its start whatever it
// serves, and rate() sees the first event of each kind.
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

// A Subsystem registers metrics whose names have the same beginning.
type Subsystem struct {
	registry prometheus.Registerer
	with     promauto.Factory
	prefix   string
}

// In returns the Subsystem for warren_NAME_*. With a nil registry its metrics
// work, but nothing reads them.
func In(registry prometheus.Registerer, name string) Subsystem {
	return Subsystem{registry, promauto.With(registry), "warren_" + name + "_"}
}

// Counter registers one without labels.
func (s Subsystem) Counter(name, help string) prometheus.Counter {
	return s.with.NewCounter(prometheus.CounterOpts{Name: s.prefix + name, Help: help})
}

// Counters registers one for each combination of the labels' values.
func (s Subsystem) Counters(name, help string, labels ...Label) *prometheus.CounterVec {
	vec := s.with.NewCounterVec(prometheus.CounterOpts{Name: s.prefix + name, Help: help}, names(labels))
	start(vec.WithLabelValues, labels)
	return vec
}

// CounterFunc registers a counter that is read at each scrape.
func (s Subsystem) CounterFunc(name, help string, read func() float64) {
	s.with.NewCounterFunc(prometheus.CounterOpts{Name: s.prefix + name, Help: help}, read)
}

// Gauge registers one without labels.
func (s Subsystem) Gauge(name, help string) prometheus.Gauge {
	return s.with.NewGauge(prometheus.GaugeOpts{Name: s.prefix + name, Help: help})
}

// Gauges registers one for each of a label's values.
func (s Subsystem) Gauges(name, help string, label Label) *prometheus.GaugeVec {
	vec := s.with.NewGaugeVec(prometheus.GaugeOpts{Name: s.prefix + name, Help: help}, []string{label.name})
	start(vec.WithLabelValues, []Label{label})
	return vec
}

// GaugeFunc registers a gauge that is read at each scrape.
func (s Subsystem) GaugeFunc(name, help string, read func() float64) {
	s.with.NewGaugeFunc(prometheus.GaugeOpts{Name: s.prefix + name, Help: help}, read)
}

// GaugesFunc registers gauges that are read together at each scrape. Of what read
// returns, only the label's values count, and one that it leaves out is zero.
func (s Subsystem) GaugesFunc(name, help string, label Label, read func() map[string]float64) {
	if s.registry != nil {
		s.registry.MustRegister(readings{prometheus.NewDesc(s.prefix+name, help, []string{label.name}, nil), label.values, read})
	}
}

// Flag registers a gauge that is 1 while something holds, and otherwise 0.
func (s Subsystem) Flag(name, help string, holds func() bool) {
	s.GaugeFunc(name, help, func() float64 {
		if holds() {
			return 1
		}
		return 0
	})
}

// Histogram registers one without labels.
func (s Subsystem) Histogram(name, help string, buckets []float64) prometheus.Histogram {
	return s.with.NewHistogram(prometheus.HistogramOpts{Name: s.prefix + name, Help: help, Buckets: buckets})
}

// Histograms registers one for each of a label's values.
func (s Subsystem) Histograms(name, help string, buckets []float64, label Label) *prometheus.HistogramVec {
	vec := s.with.NewHistogramVec(prometheus.HistogramOpts{Name: s.prefix + name, Help: help, Buckets: buckets}, []string{label.name})
	start(vec.WithLabelValues, []Label{label})
	return vec
}

func names(labels []Label) (all []string) {
	for _, label := range labels {
		all = append(all, label.name)
	}
	return all
}

// start makes each series that begins with the chosen values.
func start[T any](series func(values ...string) T, labels []Label, chosen ...string) {
	if len(chosen) == len(labels) {
		series(chosen...)
		return
	}
	for _, value := range labels[len(chosen)].values {
		start(series, labels, append(chosen, value)...)
	}
}

type readings struct {
	desc   *prometheus.Desc
	values []string
	read   func() map[string]float64
}

func (r readings) Describe(to chan<- *prometheus.Desc) { to <- r.desc }

func (r readings) Collect(to chan<- prometheus.Metric) {
	now := r.read()
	for _, value := range r.values {
		to <- prometheus.MustNewConstMetric(r.desc, prometheus.GaugeValue, now[value], value)
	}
}
