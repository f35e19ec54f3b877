package cpu

import (
	"slices"
	"time"

	"github.com/warren-rde/warren/agent/internal/proc"
)

// A table holds processes by ID.
type table map[int]proc.Process

// has reports whether t holds p, and not merely its ID.
func (t table) has(p proc.Process) bool {
	q, ok := t[p.PID]
	return ok && q.Started == p.Started
}

// ancestors returns pid's parent, then that one's parent, and so on.
func (t table) ancestors(pid int) (ancestors []int) {
	// The length is bounded because an ID that is reused during a snapshot can make a loop.
	for p, ok := t[pid]; ok && len(ancestors) < len(t); p, ok = t[p.Parent] {
		ancestors = append(ancestors, p.Parent)
	}
	return ancestors
}

// subtree returns root and its descendants.
func (t table) subtree(root int) table {
	members := table{root: t[root]}
	for pid, p := range t {
		if slices.Contains(t.ancestors(pid), root) {
			members[pid] = p
		}
	}
	return members
}

// usedBetween returns the time used between two snapshots, without self's own.
//
// The difference of two totals would not do. A process can vanish without
// leaving its time to any other in the table, and its whole life would then be
// subtracted from what the others did.
func usedBetween(before, now table, self int) time.Duration {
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

	// The process that reaped another got all of its time, of which some was counted before. The
	// reaper is the parent, or else whichever ancestor or init adopted the process.
	for pid, p := range before {
		if now.has(p) {
			continue
		}
		counted := p.Own + p.Reaped
		for _, reaper := range append(before.ancestors(pid), 1) {
			if now.has(before[reaper]) {
				part := min(counted, reaped[reaper])
				counted -= part
				reaped[reaper] -= part
			}
		}
	}
	for _, d := range reaped {
		used += d
	}
	return used
}
