package main

import (
	_ "embed"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"
)

//go:embed chart.svg.tmpl
var chartSource string

// The chart is a grid of panels with a bar for each contender. These are its measures, in pixels.
const (
	chartColumns = 3
	panelWidth   = 320
	barRoom      = 160
	barPitch     = 17
	panelMargin  = 56
)

type panel struct {
	X, Y        int
	Title, Unit string
	Bars        []bar
}

type bar struct {
	Y                 int
	Name, Figure      string
	Length, Low, High float64
	Ours              bool
}

// drawChart writes an SVG picture of the metrics that were measured, with the best first in each.
func drawChart(w io.Writer, res *results, metrics []metric, contenders []string) error {
	var panels []panel
	height := panelMargin + barPitch*len(contenders)
	for _, m := range metrics {
		if bars := barsOf(res, m, contenders); len(bars) > 0 {
			unit := m.unit + ", more is better"
			if m.lowerIsBetter {
				unit = m.unit + ", less is better"
			}
			n := len(panels)
			panels = append(panels, panel{n % chartColumns * panelWidth, n / chartColumns * height, m.label, unit, bars})
		}
	}
	source, err := template.New("chart").Parse(chartSource)
	if err != nil {
		return err
	}
	return source.Execute(w, struct {
		Width, Height int
		Panels        []panel
	}{chartColumns * panelWidth, (len(panels) + chartColumns - 1) / chartColumns * height, panels})
}

func barsOf(res *results, m metric, contenders []string) (bars []bar) {
	var longest float64
	for _, name := range contenders {
		c := res.cell(m, name)
		if len(c.samples) == 0 || math.IsNaN(median(c.samples)) {
			continue
		}
		figure := number(median(c.samples))
		if c.errs.count > 0 {
			figure += ", errors"
		}
		bars = append(bars, bar{
			Name: name, Figure: figure, Ours: strings.HasPrefix(name, "warren"),
			Length: median(c.samples), Low: slices.Min(c.samples), High: slices.Max(c.samples),
		})
		longest = max(longest, slices.Max(c.samples))
	}
	slices.SortStableFunc(bars, func(a, b bar) int {
		if a.Length < b.Length == m.lowerIsBetter {
			return -1
		}
		return 1
	})
	for i := range bars {
		b := &bars[i]
		b.Y = i * barPitch
		for _, length := range []*float64{&b.Length, &b.Low, &b.High} {
			*length = math.Round(max(*length, 0) / longest * barRoom)
		}
	}
	return bars
}
