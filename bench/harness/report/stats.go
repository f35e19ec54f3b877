package report

import (
	"math"
	"slices"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// english writes numbers with commas.
var english = message.NewPrinter(language.English)

// Quantile returns the value below which the fraction q of samples lies,
// interpolating between neighbours. It is NaN if there are none.
func Quantile(samples []float64, q float64) float64 {
	if len(samples) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(samples))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	low, high := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	return low + part*(high-low)
}

// Median is the Quantile of a half.
func Median(samples []float64) float64 { return Quantile(samples, 0.5) }

// Milliseconds converts d, and keeps its fraction.
func Milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

// Count writes n with commas.
func Count(n int) string { return english.Sprint(n) }

// Number writes v with at least three significant digits, and commas.
func Number(v float64) string {
	switch {
	case isUndefined(v):
		return "no figure"
	case math.Abs(v) < 10:
		return english.Sprintf("%.2f", v)
	case math.Abs(v) < 100:
		return english.Sprintf("%.1f", v)
	}
	return english.Sprintf("%.0f", v)
}

func isUndefined(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }
