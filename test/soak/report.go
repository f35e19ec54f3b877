package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

// maxListed bounds the failures in a report. The log of events has them all.
const maxListed = 15

// report prints the tables, and returns all that fails the run.
func (s *soak) report(out io.Writer, m *meter) error {
	v := s.journal.summarize(&s.ledger)
	for _, a := range v.wrong {
		s.journal.logf("wrong: %v", a)
	}
	return errors.Join(reportAttempts(out, v), reportLevels(out, m.gauges, s.duration >= minJudgedDuration))
}

func reportAttempts(out io.Writer, v summary) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(name string, c count) { fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", name, c.done, c.excused, c.wrong) }
	fmt.Fprintln(table, "\n\tdone\tfailed at a fault\twrong")
	for _, name := range expected() {
		row(name, v.counts[name])
	}
	row(fmt.Sprintf("in all, with %d MB of content", v.bytes/1e6), v.total())

	errs := []error{table.Flush()}
	for _, name := range v.missing(expected()) {
		errs = append(errs, fmt.Errorf("this never happened: %s", name))
	}
	for _, a := range v.wrong[:min(len(v.wrong), maxListed)] {
		errs = append(errs, errors.New(a.String()))
	}
	return errors.Join(errs...)
}

// reportLevels has a row for each process, with etcd's own figures below.
func reportLevels(out io.Writer, gauges []*gauge, judged bool) error {
	var errs []error
	var processes []string
	cells := map[string]map[quantity]string{}
	for _, g := range gauges {
		if len(g.samples) < len(trend{}) {
			errs = append(errs, fmt.Errorf("%s of %s: only %d samples", g.name, g.process, len(g.samples)))
			continue
		}
		t := trendOf(g.samples)
		if cells[g.process] == nil {
			processes, cells[g.process] = append(processes, g.process), map[quantity]string{}
		}
		cells[g.process][g.quantity] = fmt.Sprintf("%.4g → %.4g", round(t[1]), round(t[3]))
		if judged && !t.levelsOff(g.slack+g.share*t[1]) {
			cells[g.process][g.quantity] += " GROWS"
			errs = append(errs, fmt.Errorf("%s of %s does not level off: the quarters' floors are %.4g", g.name, g.process, t))
		}
	}

	fmt.Fprintln(out, "\nFloors of the second quarter and of the last:")
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, columns := range [][]quantity{{memory, heap, goroutines, descriptors}, {etcdFile, etcdInUse, etcdKeys}} {
		row := func(name string, cell func(quantity) string) {
			texts := []string{name}
			for _, q := range columns {
				texts = append(texts, cell(q))
			}
			fmt.Fprintln(table, strings.Join(texts, "\t"))
		}
		row("", func(q quantity) string { return q.name })
		for _, process := range processes {
			if slices.ContainsFunc(columns, func(q quantity) bool { return cells[process][q] != "" }) {
				row(process, func(q quantity) string { return cells[process][q] })
			}
		}
	}
	errs = append(errs, table.Flush())
	if !judged {
		fmt.Fprintf(out, "Levels are not judged in a run of less than %v.\n", minJudgedDuration)
	}
	return errors.Join(errs...)
}

func round(v float64) float64 { return math.Round(100*v) / 100 }
