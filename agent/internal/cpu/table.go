package cpu

import (
	"iter"
	"time"

	"github.com/warren-rde/warren/agent/internal/cpu/proc"
)

// A table holds processes by ID.
type table map[int]proc.Process

// has reports whether t holds p, and not merely its ID.
func (t table) has(p proc.Process) bool {
	q, ok := t[p.PID]
	return ok && q.Started == p.Started
}

// ancestors yields pid's parent, then that one's, and so on.
func (t table) ancestors(pid int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for range len(t) { // An ID that is reused during a snapshot can make a loop.
			p, ok := t[pid]
			if pid = p.Parent; !ok || !yield(pid) {
				return
			}
		}
	}
}

// between returns the time used between two snapshots, without self's own.
//
// The difference of two totals would not do. A process can vanish without
// leaving its time to any other in the table, and its whole life would then be
// subtracted from what the others did.
func between(before, now table, self int) time.Duration {
	var used time.Duration
	reaped := map[int]time.Duration{}
	for pid, p := range now {
		if before.has(p) {
			p.Own -= before[pid].Own
			p.Reaped -= before[pid].Reaped
		}
		if pid != self {
			used += max(p.Own, 0)
		}
		reaped[pid] = max(p.Reaped, 0)
	}

	// Whoever reaped a process got all of its time, and some was counted before.
	// That is its parent, or else whichever ancestor or init adopted it.
	for pid, p := range before {
		if now.has(p) {
			continue
		}
		counted := p.Own + p.Reaped
		deduct := func(heir int) {
			if now.has(before[heir]) {
				part := min(counted, reaped[heir])
				counted -= part
				reaped[heir] -= part
			}
		}
		for ancestor := range before.ancestors(pid) {
			deduct(ancestor)
		}
		deduct(1)
	}
	for _, d := range reaped {
		used += d
	}
	return used
}
