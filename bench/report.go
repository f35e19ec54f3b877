package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// A report is Markdown, written as the results come in.
type report struct {
	out      io.Writer
	failures int
	record   record
}

func (r *report) printf(format string, args ...any) { fmt.Fprintf(r.out, format, args...) }

func (r *report) fail(what string, err error) {
	r.failures++
	r.printf("\n**Error:** %s: `%s`\n", what, strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), "`", "'")), " "))
}

func (r *report) table(heading []string, lines [][]string) {
	if len(lines) == 0 {
		return
	}
	r.printf("\n| %s |\n|%s\n", strings.Join(heading, " | "), strings.Repeat("---|", len(heading)))
	for _, line := range lines {
		r.printf("| %s |\n", strings.Join(line, " | "))
	}
}

// figures prints every cell, and then the first error of each that had any.
func (r *report) figures(res *results) {
	r.record.addFigures(res)
	r.grid(res.metrics, res.contenders, res.cell)
	for _, m := range res.metrics {
		for _, contender := range res.contenders {
			if errs := res.cell(m, contender).errs; errs.count > 0 {
				r.fail(fmt.Sprintf("%s, %s, first of %d", contender, m.label, errs.count), errs.first)
			}
		}
	}
}

// ratios prints the other contenders as multiples of base, if it took part.
func (r *report) ratios(res *results, base string) {
	others := slices.DeleteFunc(slices.Clone(res.contenders), func(name string) bool { return name == base })
	if len(others) == 0 || len(others) == len(res.contenders) {
		return
	}
	r.printf("\nAs multiples of %s in this run:\n", base)
	r.grid(res.metrics, others, func(m metric, contender string) cell { return res.cell(m, contender).over(res.cell(m, base)) })
}

func (r *report) grid(metrics []metric, contenders []string, at func(metric, string) cell) {
	var lines [][]string
	for _, m := range metrics {
		line := []string{m.String()}
		for _, contender := range contenders {
			line = append(line, at(m, contender).String())
		}
		if strings.Join(line[1:], "") != "" {
			lines = append(lines, line)
		}
	}
	r.table(append([]string{""}, contenders...), lines)
}

// A target is a limit on a cell's median.
type target struct {
	what   string
	got    cell
	atMost bool
	limit  float64
	unit   string
}

// limitOn is a target in the metric's own unit.
func limitOn(res *results, m metric, contender string, limit float64) target {
	return target{contender + ": " + m.label, res.cell(m, contender), m.lowerIsBetter, limit, " " + m.unit}
}

// limitOnRatio is a target in multiples of another contender.
func limitOnRatio(res *results, m metric, contender, base string, limit float64) target {
	got := res.cell(m, contender).over(res.cell(m, base))
	return target{contender + " against " + base + ": " + m.label, got, m.lowerIsBetter, limit, "×"}
}

const met = "met"

// verdict lets no figure that came with errors meet a target.
func (t target) verdict() string {
	got := median(t.got.samples)
	switch {
	case !t.got.measured():
		return "not measured"
	case t.got.errs.count == 0 && (t.atMost && got <= t.limit || !t.atMost && got >= t.limit):
		return met
	}
	return "**MISSED**"
}

func (r *report) targets(targets []target) {
	var lines [][]string
	for _, t := range targets {
		r.record.addTarget(t)
		bound := "at least"
		if t.atMost {
			bound = "at most"
		}
		lines = append(lines, []string{t.what, fmt.Sprintf("%s %g%s", bound, t.limit, t.unit), t.got.String(), t.verdict()})
	}
	r.table([]string{"Target", "Limit", "Measured", "Result"}, lines)
}
