package report

import (
	"fmt"
	"slices"
)

// A Metric is something that is measured: one row of a table.
type Metric struct {
	Label, Unit   string
	LowerIsBetter bool
}

// Rate returns a metric of which more is better.
func Rate(label, unit string) Metric { return Metric{label, unit, false} }

// Cost returns a metric of which less is better.
func Cost(label, unit string) Metric { return Metric{label, unit, true} }

// Median returns the metric for the median of m's samples within a round.
func (m Metric) Median() Metric { return Metric{m.Label + ", median", m.Unit, m.LowerIsBetter} }

// P99 returns the metric for their 99th percentile.
func (m Metric) P99() Metric { return Metric{m.Label + ", 99th percentile", m.Unit, m.LowerIsBetter} }

// A Cell holds every round of one metric in one column.
type Cell struct {
	Samples []float64
	Errs    []error
}

func (c Cell) measured() bool { return len(c.Samples) > 0 || len(c.Errs) > 0 }

func (c Cell) String() string {
	if !c.measured() {
		return ""
	}
	text := Number(Median(c.Samples))
	if len(c.Samples) > 1 {
		text += fmt.Sprintf(" (%s–%s)", Number(slices.Min(c.Samples)), Number(slices.Max(c.Samples)))
	}
	if len(c.Errs) > 0 {
		text += fmt.Sprintf(" **errors: %d**", len(c.Errs))
	}
	return text
}

// Over returns the ratio in each round, as a cell with the errors of both, because
// the machine's speed drifts less within a round than between them. The result is
// empty if either cell is.
func (c Cell) Over(base Cell) Cell {
	if !c.measured() || !base.measured() {
		return Cell{}
	}
	errs := slices.Concat(c.Errs, base.Errs)
	if len(c.Samples) != len(base.Samples) {
		return Cell{[]float64{Median(c.Samples) / Median(base.Samples)}, errs}
	}
	ratios := make([]float64, len(c.Samples))
	for i := range ratios {
		ratios[i] = c.Samples[i] / base.Samples[i]
	}
	return Cell{ratios, errs}
}

// A Table has a row for each metric, and usually a column for each system, in the
// order in which they got their first figure. The zero value is empty.
type Table struct {
	// Base, if set, names a column of which the others are also shown as multiples.
	Base    string
	Targets []Target

	metrics []Metric
	columns []string
	cells   map[cellKey]Cell
}

type cellKey struct {
	metric Metric
	column string
}

func (t *Table) cell(m Metric, column string) Cell { return t.cells[cellKey{m, column}] }

// A Column takes the figures and the targets of one column of a table.
type Column struct {
	// Prefix goes before the label of each metric that is added.
	Prefix string

	table *Table
	name  string
}

// Column returns the column of that name.
func (t *Table) Column(name string) Column { return Column{table: t, name: name} }

// Cell returns what has been recorded of a metric.
func (c Column) Cell(m Metric) Cell { return c.table.cell(m, c.name) }

// Add records the sample of one round, with those of errs that are not nil.
func (c Column) Add(m Metric, sample float64, errs ...error) { c.add(m, []float64{sample}, errs) }

// AddErrors records errors without a sample.
func (c Column) AddErrors(m Metric, errs ...error) { c.add(m, nil, errs) }

// AddPercentiles records the median and the 99th percentile of one round's samples.
func (c Column) AddPercentiles(m Metric, samples []float64, errs ...error) {
	c.Add(m.Median(), Median(samples), errs...)
	c.Add(m.P99(), Quantile(samples, 0.99), errs...)
}

func (c Column) add(m Metric, samples []float64, errs []error) {
	round := Cell{samples, slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return err == nil })}
	if !round.measured() {
		return
	}
	m.Label = c.Prefix + m.Label
	t, earlier := c.table, c.Cell(m)
	if t.cells == nil {
		t.cells = map[cellKey]Cell{}
	}
	if !slices.Contains(t.metrics, m) {
		t.metrics = append(t.metrics, m)
	}
	if !slices.Contains(t.columns, c.name) {
		t.columns = append(t.columns, c.name)
	}
	t.cells[cellKey{m, c.name}] = Cell{append(earlier.Samples, round.Samples...), append(earlier.Errs, round.Errs...)}
	Progress("%s: %s, %s: %s", c.name, m.Label, m.Unit, round)
}

// A Target is a limit on a cell's median.
type Target struct {
	Name   string
	Got    Cell
	AtMost bool
	Limit  float64
	Unit   string
}

// Limit adds a target in the metric's own unit. Call it after the last round.
func (c Column) Limit(m Metric, limit float64) {
	c.table.Targets = append(c.table.Targets, Target{c.name + ": " + m.Label, c.Cell(m), m.LowerIsBetter, limit, " " + m.Unit})
}

// LimitRatio is Limit in multiples of another column.
func (c Column) LimitRatio(m Metric, base string, limit float64) {
	got := c.Cell(m).Over(c.table.cell(m, base))
	c.table.Targets = append(c.table.Targets, Target{c.name + " against " + base + ": " + m.Label, got, m.LowerIsBetter, limit, "×"})
}

const met = "met"

// result lets no figure that came with errors meet a target.
func (t Target) result() string {
	got := Median(t.Got.Samples)
	switch {
	case !t.Got.measured():
		return "not measured"
	case len(t.Got.Errs) == 0 && (t.AtMost && got <= t.Limit || !t.AtMost && got >= t.Limit):
		return met
	}
	return "**MISSED**"
}
