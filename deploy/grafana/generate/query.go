package main

import (
	"fmt"
	"strings"
)

// Grafana's names of units.
const (
	count, perSecond, ratio = "short", "ops", "percentunit"
	seconds                 = "s"
	size, throughput        = "bytes", "Bps"
)

// A query is PromQL that names no job, and its legend.
type query struct{ legend, expr string }

func is(legend, expr string) query { return query{legend, expr} }

// by aggregates into one line for each value of some labels, which have commas between them.
func by(operator, labels, expr string) query {
	return query{"{{" + strings.ReplaceAll(labels, ", ", "}} {{") + "}}", fmt.Sprintf("%s by (%s) (%s)", operator, labels, expr)}
}

// whenAny leaves out the lines that are at zero, for a label with many values.
func (q query) whenAny() query { return query{q.legend, q.expr + " > 0"} }

func rate(counter string) string { return "rate(" + counter + "[$__rate_interval])" }

func sumRate(counter string) string { return "sum(" + rate(counter) + ")" }

// inRange is what a counter has gained in the dashboard's time.
func inRange(counter string) string { return "sum(increase(" + counter + "[$__range]))" }

func quantiles(histogram string) []query {
	at := func(legend, q string) query {
		return query{legend, fmt.Sprintf("histogram_quantile(%s, sum by (le) (%s))", q, rate(histogram+"_bucket"))}
	}
	return []query{at("median", "0.5"), at("99th percentile", "0.99")}
}
