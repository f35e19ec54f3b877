// Package cpu measures the processor time that a workload uses.
package cpu

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"time"

	"github.com/warren-rde/warren/agent/internal/proc"
)

// ErrAlone says that the workload's processes are hidden from the agent.
var ErrAlone = errors.New("cannot measure processor time: the agent sees no other process; its pod needs shareProcessNamespace: true")

// A Meter measures the processor time of every process that the agent can see, except the
// agent itself. It works only on Linux. One goroutine uses it.
type Meter struct {
	// DescendantsOnly limits the meter to the agent's descendants. Daemons remain among
	// those, because package supervise makes the agent adopt orphans.
	DescendantsOnly bool

	last table
}

// Used returns the processor time used since the last call that succeeded, or
// zero if there was none.
func (m *Meter) Used() (time.Duration, error) {
	all, err := snapshot(m.last)
	if err != nil {
		return 0, fmt.Errorf("cannot measure processor time: %w", err)
	}
	return m.advance(all, os.Getpid())
}

// advance is Used for a given snapshot of all processes.
func (m *Meter) advance(now table, self int) (time.Duration, error) {
	if m.DescendantsOnly {
		now = now.subtree(self) // The agent stays in, for the time of the children that it has reaped.
	} else if len(now) < 2 {
		return 0, ErrAlone
	}
	before := m.last
	m.last = now
	if before == nil {
		return 0, nil
	}
	return usedBetween(before, now, self), nil
}

// snapshot reads every process. That takes a while, and a process that is reaped meanwhile may
// show both by itself and in its parent's total, or in neither. So snapshot starts again if a
// known process disappears, which each can do only once. The time of a process that was not known
// is left to show in its parent's total.
func snapshot(known table) (table, error) {
	pids, err := proc.List()
	if err != nil {
		return nil, err
	}
	known = maps.Clone(known)
	for {
		read := table{}
		for _, pid := range pids {
			if p, err := proc.Read(pid); err == nil {
				read[pid] = p
			}
		}
		remaining, err := proc.List()
		if err != nil {
			return nil, err
		}
		all := table{}
		for _, pid := range remaining {
			if p, ok := read[pid]; ok {
				all[pid] = p
			}
		}
		count := len(known)
		for _, pid := range pids {
			if _, ok := all[pid]; !ok {
				delete(known, pid)
			}
		}
		if len(known) == count {
			return all, nil
		}
		pids = remaining
	}
}
