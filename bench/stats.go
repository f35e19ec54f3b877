package main

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// quantile returns the value below which the fraction q of samples lies,
// interpolating between neighbours. It is NaN if there are none.
func quantile(samples []float64, q float64) float64 {
	if len(samples) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(samples))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	low, high := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	return low + part*(high-low)
}

func median(samples []float64) float64 { return quantile(samples, 0.5) }

func mean(samples []float64) (sum float64) {
	for _, sample := range samples {
		sum += sample
	}
	return sum / float64(len(samples))
}

// number writes v with at least three significant digits, and commas.
func number(v float64) string {
	switch {
	case math.IsNaN(v) || math.IsInf(v, 0):
		return "no figure"
	case v < 0:
		return "-" + number(-v)
	case v < 10:
		return strconv.FormatFloat(v, 'f', 2, 64)
	case v < 100:
		return strconv.FormatFloat(v, 'f', 1, 64)
	}
	digits := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// wholeNumber is number without decimals.
func wholeNumber(n int) string {
	whole, _, _ := strings.Cut(number(float64(n)), ".")
	return whole
}
