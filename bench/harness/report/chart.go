package report

import (
	"bytes"
	_ "embed"
	"html/template"
	"math"
	"slices"
	"strings"
)

//go:embed chart.svg.tmpl
var chartSource string

// The chart is a grid of panels with a bar for each column. These are its dimensions, in pixels.
const (
	chartColumns = 3
	panelWidth   = 320
	maxBarLength = 160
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

// Chart returns an SVG picture of those of the metrics that were measured, with the best column first in each.
func (t *Table) Chart(metrics []Metric, omittedColumns ...string) ([]byte, error) {
	columns := slices.DeleteFunc(slices.Clone(t.columns), func(name string) bool { return slices.Contains(omittedColumns, name) })
	var panels []panel
	height := panelMargin + barPitch*len(columns)
	for _, m := range metrics {
		if bars := t.bars(m, columns); len(bars) > 0 {
			unit := m.Unit + ", more is better"
			if m.LowerIsBetter {
				unit = m.Unit + ", less is better"
			}
			n := len(panels)
			panels = append(panels, panel{n % chartColumns * panelWidth, n / chartColumns * height, m.Label, unit, bars})
		}
	}
	var svg bytes.Buffer
	err := template.Must(template.New("chart").Parse(chartSource)).Execute(&svg, map[string]any{
		"Width": chartColumns * panelWidth, "Height": (len(panels) + chartColumns - 1) / chartColumns * height, "Panels": panels,
	})
	return svg.Bytes(), err
}

func (t *Table) bars(m Metric, columns []string) (bars []bar) {
	var longest float64
	for _, name := range columns {
		c := t.cell(m, name)
		if math.IsNaN(Median(c.Samples)) {
			continue
		}
		figure := Number(Median(c.Samples))
		if len(c.Errs) > 0 {
			figure += ", errors"
		}
		bars = append(bars, bar{
			Name: name, Figure: figure, Ours: strings.HasPrefix(name, "warren"),
			Length: Median(c.Samples), Low: slices.Min(c.Samples), High: slices.Max(c.Samples),
		})
		longest = max(longest, slices.Max(c.Samples))
	}
	slices.SortStableFunc(bars, func(a, b bar) int {
		if a.Length < b.Length == m.LowerIsBetter {
			return -1
		}
		return 1
	})
	for i := range bars {
		b := &bars[i]
		b.Y = i * barPitch
		for _, length := range []*float64{&b.Length, &b.Low, &b.High} {
			*length = math.Round(max(*length, 0) / longest * maxBarLength)
		}
	}
	return bars
}
