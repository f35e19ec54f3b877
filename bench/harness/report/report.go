// Package report collects a benchmark's figures in tables, holds them to targets,
// and writes them as Markdown, as JSON and as a chart.
package report

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
)

// A Report is Markdown that is written as the results come in.
type Report struct {
	Out      io.Writer
	Failures int
	// Record has the tables that were printed since it was last replaced.
	Record Record
}

// Progress writes a line to standard error.
func Progress(format string, args ...any) {
	fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

// Paragraph writes one, with commas in its numbers.
func (r *Report) Paragraph(format string, args ...any) {
	fmt.Fprintf(r.Out, "\n%s\n", english.Sprintf(format, args...))
}

// Check reports whether err is nil. Otherwise it writes and counts a failure.
func (r *Report) Check(what string, err error) bool {
	if err != nil {
		r.Failures++
		r.Paragraph("**Error:** %s: `%s`", what, strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), "`", "'")), " "))
	}
	return err == nil
}

// PrintRows writes a table of text, unless it has no rows.
func (r *Report) PrintRows(heading []string, rows [][]string) {
	if len(rows) > 0 {
		fmt.Fprintf(r.Out, "\n| %s |\n|%s\n", strings.Join(heading, " | "), strings.Repeat("---|", len(heading)))
	}
	for _, row := range rows {
		fmt.Fprintf(r.Out, "| %s |\n", strings.Join(row, " | "))
	}
}

// Print writes a table's cells, the first error of each that had any, its ratios and its targets.
func (r *Report) Print(t *Table) {
	r.printCells(t.metrics, t.columns, t.cell)
	for _, m := range t.metrics {
		for _, column := range t.columns {
			c := t.cell(m, column)
			r.Check(fmt.Sprintf("%s, %s, first of %d", column, m.Label, len(c.Errs)), cmp.Or(c.Errs...))
			if c.measured() {
				r.Record.Figures = append(r.Record.Figures, figureJSON{m.Label, m.Unit, m.LowerIsBetter, column, c.toJSON()})
			}
		}
	}
	if base := slices.Index(t.columns, t.Base); base >= 0 && len(t.columns) > 1 {
		r.Paragraph("As multiples of %s in this run:", t.Base)
		others := slices.Concat(t.columns[:base], t.columns[base+1:])
		r.printCells(t.metrics, others, func(m Metric, column string) Cell { return t.cell(m, column).Over(t.cell(m, t.Base)) })
	}
	var rows [][]string
	for _, target := range t.Targets {
		bound := "at least"
		if target.AtMost {
			bound = "at most"
		}
		rows = append(rows, []string{target.Name, fmt.Sprintf("%s %g%s", bound, target.Limit, target.Unit), target.Got.String(), target.result()})
		r.Record.Targets = append(r.Record.Targets, targetJSON{target.Name, target.AtMost, target.Limit, target.result() == met, target.Got.toJSON()})
	}
	r.PrintRows([]string{"Target", "Limit", "Measured", "Result"}, rows)
}

func (r *Report) printCells(metrics []Metric, columns []string, cell func(Metric, string) Cell) {
	var rows [][]string
	for _, m := range metrics {
		row := []string{m.Label + ", " + m.Unit}
		for _, column := range columns {
			row = append(row, cell(m, column).String())
		}
		if strings.Join(row[1:], "") != "" {
			rows = append(rows, row)
		}
	}
	r.PrintRows(append([]string{""}, columns...), rows)
}

// A Record is one suite's report as JSON, for programs.
type Record struct {
	Command string `json:"command"`
	Machine string `json:"machine"`
	// Versions has "absent" for a system that is not installed.
	Versions map[string]string `json:"versions,omitempty"`
	Figures  []figureJSON      `json:"figures"`
	Targets  []targetJSON      `json:"targets,omitempty"`
}

type figureJSON struct {
	Metric        string `json:"metric"`
	Unit          string `json:"unit"`
	LowerIsBetter bool   `json:"lowerIsBetter"`
	Column        string `json:"contender"`
	cellJSON
}

type targetJSON struct {
	Target string  `json:"target"`
	AtMost bool    `json:"atMost"`
	Limit  float64 `json:"limit"`
	Met    bool    `json:"met"`
	cellJSON
}

// A cellJSON has no median if no round gave a figure.
type cellJSON struct {
	Median *float64  `json:"median"`
	Rounds []float64 `json:"rounds"`
	Errors int       `json:"errors"`
}

func (c Cell) toJSON() cellJSON {
	rounds := slices.DeleteFunc(slices.Clone(c.Samples), isUndefined)
	if len(rounds) == 0 {
		return cellJSON{Errors: len(c.Errs)}
	}
	return cellJSON{new(Median(rounds)), rounds, len(c.Errs)}
}
