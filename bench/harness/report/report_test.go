package report

import (
	"errors"
	"math"
	"strings"
	"testing"
)

var echoRate, echoLatency = Rate("echoes", "/s"), Cost("an echo", "µs")

func TestQuantile(t *testing.T) {
	for _, c := range []struct {
		samples []float64
		q, want float64
	}{
		{[]float64{7}, 0.99, 7},
		{[]float64{9, 1, 2}, 0.5, 2},
		{[]float64{9, 1, 2, 4}, 0.5, 3},
		{[]float64{100, 0}, 0.99, 99},
		{[]float64{9, 1, 2}, 1, 9},
	} {
		if got := Quantile(c.samples, c.q); got != c.want {
			t.Errorf("Quantile(%v, %v) = %v, want %v", c.samples, c.q, got, c.want)
		}
	}
}

func TestNumber(t *testing.T) {
	for v, want := range map[float64]string{
		0.5: "0.50", 27.64: "27.6", 999.6: "1,000", 1234567: "1,234,567", -123: "-123", math.Inf(1): "no figure", Median(nil): "no figure",
	} {
		if got := Number(v); got != want {
			t.Errorf("Number(%v) = %q, want %q", v, got, want)
		}
	}
}

func TestTargetResult(t *testing.T) {
	of := func(samples ...float64) Cell { return Cell{Samples: samples} }
	failed := Cell{[]float64{1}, []error{errors.New("reset")}}
	for name, c := range map[string]struct {
		m          Metric
		ours, base Cell
		want       string
	}{
		"faster":             {echoRate, of(1, 3, 4), of(2), "met"},
		"level":              {echoRate, of(2), of(2), "met"},
		"slower":             {echoRate, of(1, 1, 9), of(2), "**MISSED**"},
		"lower latency":      {echoLatency, of(1), of(2), "met"},
		"higher latency":     {echoLatency, of(3), of(2), "**MISSED**"},
		"our errors":         {echoLatency, failed, of(2), "**MISSED**"},
		"the peer's errors":  {echoRate, of(2), failed, "**MISSED**"},
		"nothing completed":  {echoLatency, of(math.NaN()), of(2), "**MISSED**"},
		"the peer is absent": {echoRate, of(2), Cell{}, "not measured"},
	} {
		table := Table{cells: map[cellKey]Cell{{c.m, "ours"}: c.ours, {c.m, "base"}: c.base}}
		table.Column("ours").LimitRatio(c.m, "base", 1)
		if got := table.Targets[0].result(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestReportShowsErrors(t *testing.T) {
	var table Table
	table.Column("a").Add(echoRate, 1000, nil)
	table.Column("a").Add(echoRate, 3000, errors.New("first cause"), errors.New("second cause"))
	table.Column("a").AddErrors(echoRate, errors.New("later cause"))
	var out strings.Builder
	r := Report{Out: &out}
	r.Print(&table)
	for _, want := range []string{"| 2,000 (1,000–3,000) **errors: 3** |", "first cause"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
	if r.Failures != 1 {
		t.Errorf("%d failures, want 1", r.Failures)
	}
}
