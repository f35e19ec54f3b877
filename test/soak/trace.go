package main

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

// An agent has no port at which to ask for its goroutines, so Go's runtime is told to
// list them in its log.
func traceSetting(interval time.Duration) string {
	return fmt.Sprintf("GODEBUG=schedtrace=%d,scheddetail=1", interval.Milliseconds())
}

var (
	traceLine = regexp.MustCompile(`^(SCHED \d+ms|  [PMG]\d+): `)
	// Status 6 is a goroutine that has ended, and is kept for reuse.
	liveGoroutine = regexp.MustCompile(`(?m)^  G\d+: status=(\d\d+|[^6])\(`)
)

// tracedGoroutines counts those in each list but the last, which may be unfinished.
func tracedGoroutines(log string) (counts []float64) {
	lists := strings.Split(log, "SCHED ")
	for i := 1; i < len(lists)-1; i++ {
		if n := len(liveGoroutine.FindAllStringIndex(lists[i], -1)); n > 0 {
			counts = append(counts, float64(n))
		}
	}
	return counts
}

// withoutTraces keeps a line into which the program has written its own.
func withoutTraces(log string) string {
	var b strings.Builder
	for line := range strings.Lines(log) {
		if !traceLine.MatchString(line) || strings.Contains(line, "level=") {
			b.WriteString(line)
		}
	}
	return b.String()
}
