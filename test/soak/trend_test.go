package main

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestLevelsOff(t *testing.T) {
	const samples, slack = 240, 10
	rng := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // It must be repeatable.
	// Time runs from 0 to 1.
	saw := func(at, period float64) float64 { return 200 * math.Mod(at, period) / period }
	spikes := func() float64 { return float64(rng.IntN(2) * rng.IntN(500)) }
	for name, c := range map[string]struct {
		series func(at float64) float64
		want   bool
	}{
		"flat":                         {func(float64) float64 { return 100 }, true},
		"falling":                      {func(at float64) float64 { return 100 - 90*at }, true},
		"a quick sawtooth":             {func(at float64) float64 { return saw(at, 0.03) }, true},
		"a sawtooth of a quarter":      {func(at float64) float64 { return saw(at+0.1, 0.25) }, true},
		"spikes":                       {func(float64) float64 { return spikes() }, true},
		"a quick warm-up":              {func(at float64) float64 { return 1000 * min(at, 0.2) }, true},
		"a warm-up of half the run":    {func(at float64) float64 { return 1000 * min(at, 0.5) }, true},
		"a warm-up that tails off":     {func(at float64) float64 { return 200 * (1 - math.Exp(-10*at)) }, true},
		"one step in the middle":       {func(at float64) float64 { return 100 * math.Round(at) }, true},
		"a busy last minute":           {func(at float64) float64 { return 500 * math.Floor(at/0.95) }, true},
		"a drift within the slack":     {func(at float64) float64 { return 18 * at }, true},
		"a slow leak":                  {func(at float64) float64 { return 1000 + 22*at }, false},
		"a leak under a sawtooth":      {func(at float64) float64 { return 40*at + saw(at, 0.05) }, false},
		"a leak under spikes":          {func(at float64) float64 { return 30*at + spikes() }, false},
		"a leak after a warm-up":       {func(at float64) float64 { return 1000*min(at, 0.2) + 22*at }, false},
		"a leak in steps":              {func(at float64) float64 { return 4 * math.Floor(8*at) }, false},
		"a leak that begins late":      {func(at float64) float64 { return 100 * max(at-0.6, 0) }, false},
		"a leak that slows, but lasts": {func(at float64) float64 { return 100 * math.Sqrt(at) }, false},
	} {
		series := make([]float64, samples)
		for i := range series {
			series[i] = c.series(float64(i) / samples)
		}
		if trend := trendOf(series); trend.levelsOff(slack) != c.want {
			t.Errorf("%s, with the floors %.1f: levelsOff is %v", name, trend, !c.want)
		}
	}
}
