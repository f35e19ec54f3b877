package main

import "slices"

// A trend is the floor of a series in each quarter of a run. A floor is the tenth
// percentile: work in progress and garbage raise the peaks, and only a leak the troughs.
type trend [4]float64

// trendOf takes evenly spaced samples, of which there must be four or more.
func trendOf(samples []float64) (t trend) {
	for i := range t {
		quarter := slices.Sorted(slices.Values(samples[i*len(samples)/4 : (i+1)*len(samples)/4]))
		t[i] = quarter[len(quarter)/10]
	}
	return t
}

// levelsOff is false if the floor has risen by more than slack since the second
// quarter, and was still rising at the end. The first quarter is for warming up.
func (t trend) levelsOff(slack float64) bool {
	return t[3]-t[1] <= slack || t[3]-t[2] <= slack/4
}
