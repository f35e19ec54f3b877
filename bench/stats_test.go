package main

import (
	"errors"
	"math"
	"strings"
	"testing"
)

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
		if got := quantile(c.samples, c.q); got != c.want {
			t.Errorf("quantile(%v, %v) = %v, want %v", c.samples, c.q, got, c.want)
		}
	}
}

func TestNumber(t *testing.T) {
	for v, want := range map[float64]string{
		0.5: "0.50", 27.64: "27.6", 999.6: "1,000", 1234567: "1,234,567", -123: "-123", math.Inf(1): "no figure", median(nil): "no figure",
	} {
		if got := number(v); got != want {
			t.Errorf("number(%v) = %q, want %q", v, got, want)
		}
	}
}

func TestVerdict(t *testing.T) {
	of := func(samples ...float64) cell { return cell{samples: samples} }
	failed := cell{[]float64{1}, tally{1, errors.New("reset")}}
	for name, c := range map[string]struct {
		m          metric
		ours, base cell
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
		"the peer is absent": {echoRate, of(2), cell{}, "not measured"},
	} {
		res := results{cells: map[cellKey]cell{{c.m, "ours"}: c.ours, {c.m, "base"}: c.base}}
		if got := limitOnRatio(&res, c.m, "ours", "base", 1).verdict(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestReportShowsErrors(t *testing.T) {
	var res results
	res.add(echoRate, "a", tally{}, 1000)
	res.add(echoRate, "a", tally{2, errors.New("first cause")}, 3000)
	res.add(echoRate, "a", tally{1, errors.New("later cause")})
	var out strings.Builder
	r := report{out: &out}
	r.figures(&res)
	for _, want := range []string{"| 2,000 (1,000–3,000) **errors: 3** |", "first cause"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
	if r.failures != 1 {
		t.Errorf("%d failures, want 1", r.failures)
	}
}
