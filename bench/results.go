package main

import (
	"cmp"
	"fmt"
	"slices"
)

// A metric is something that is measured: one line of a table.
type metric struct {
	label, unit   string
	lowerIsBetter bool
}

func (m metric) String() string { return m.label + ", " + m.unit }

// A tally counts errors and keeps the first.
type tally struct {
	count int
	first error
}

func (t *tally) note(err error) {
	if err != nil {
		t.merge(tally{1, err})
	}
}

func (t *tally) merge(other tally) {
	t.count += other.count
	t.first = cmp.Or(t.first, other.first)
}

// A cell holds every round of one metric for one contender.
type cell struct {
	samples []float64
	errs    tally
}

func (c cell) measured() bool { return len(c.samples) > 0 || c.errs.count > 0 }

func (c cell) String() string {
	if !c.measured() {
		return ""
	}
	text := number(median(c.samples))
	if len(c.samples) > 1 {
		text += fmt.Sprintf(" (%s–%s)", number(slices.Min(c.samples)), number(slices.Max(c.samples)))
	}
	if c.errs.count > 0 {
		text += fmt.Sprintf(" **errors: %d**", c.errs.count)
	}
	return text
}

// over returns the ratio in each round, as a cell with the errors of both. The
// machine's speed drifts less within a round than between them. It is not
// measured unless both are.
func (c cell) over(base cell) cell {
	if !c.measured() || !base.measured() {
		return cell{}
	}
	c.errs.merge(base.errs)
	if len(c.samples) != len(base.samples) {
		return cell{[]float64{median(c.samples) / median(base.samples)}, c.errs}
	}
	ratios := make([]float64, len(c.samples))
	for i := range ratios {
		ratios[i] = c.samples[i] / base.samples[i]
	}
	return cell{ratios, c.errs}
}

// results are a table of cells, in the order in which they were first added.
type results struct {
	metrics    []metric
	contenders []string
	cells      map[cellKey]cell
}

type cellKey struct {
	metric    metric
	contender string
}

func (r *results) cell(m metric, contender string) cell { return r.cells[cellKey{m, contender}] }

// add records what a round gave: its errors, and a sample if it got that far.
func (r *results) add(m metric, contender string, errs tally, samples ...float64) {
	if r.cells == nil {
		r.cells = map[cellKey]cell{}
	}
	if !slices.Contains(r.metrics, m) {
		r.metrics = append(r.metrics, m)
	}
	if !slices.Contains(r.contenders, contender) {
		r.contenders = append(r.contenders, contender)
	}
	c := r.cell(m, contender)
	c.samples = append(c.samples, samples...)
	c.errs.merge(errs)
	r.cells[cellKey{m, contender}] = c
	progress("%s: %s: %s", contender, m, cell{samples, errs})
}

// A recorder takes one round's result for one contender, as results.add does.
type recorder func(m metric, errs tally, samples ...float64)

func (r *results) of(contender string) recorder {
	return func(m metric, errs tally, samples ...float64) { r.add(m, contender, errs, samples...) }
}
