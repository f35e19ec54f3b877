// Package cpu measures the processor time that a workload uses.
package cpu

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/warren-rde/warren/agent/internal/cpu/proc"
)

// A Meter follows a set of processes. It works only on Linux.
type Meter struct {
	// choose picks the set, which includes the agent for its children's sake.
	choose func(all table, self int) (table, error)

	mu   sync.Mutex
	last table
}

// Visible measures every process that the agent can see, except the agent.
func Visible() *Meter { return &Meter{choose: visible} }

// Family measures the agent's descendants. Daemons remain among them, as
// package command has the agent adopt its orphans.
func Family() *Meter { return &Meter{choose: family} }

// Used returns the processor time used since the last call that succeeded, or
// zero if there was none.
func (m *Meter) Used() (time.Duration, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	all, err := snapshot(m.last)
	if err != nil {
		return 0, fmt.Errorf("cannot measure processor time: %w", err)
	}
	self := os.Getpid()
	now, err := m.choose(all, self)
	if err != nil {
		return 0, err
	}
	before := m.last
	m.last = now
	if before == nil {
		return 0, nil
	}
	return between(before, now, self), nil
}

func visible(all table, _ int) (table, error) {
	if len(all) < 2 {
		return nil, errors.New("cannot measure processor time: the agent sees no other process; its pod needs shareProcessNamespace: true")
	}
	return all, nil
}

func family(all table, self int) (table, error) {
	members := table{self: all[self]}
	for pid := range all {
		for ancestor := range all.ancestors(pid) {
			if ancestor == self {
				members[pid] = all[pid]
				break
			}
		}
	}
	return members, nil
}

// snapshot reads every process. That takes a while, and a process that is
// reaped meanwhile may show both by itself and in its parent's total, or in
// neither. So it starts again if that befalls a known process, which each can
// cause only once, and leaves the others to their parents.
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
