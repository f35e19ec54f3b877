// Package audit keeps events that repeat many times a second from flooding the audit log.
package audit

import (
	"sync"
	"time"
)

const (
	period = 5 * time.Minute
	// maxRemembered bounds the memory. Past it, lines are repeated and none is lost.
	maxRemembered = 1 << 14
)

// Repeats remembers the events of the last few minutes. The zero value is ready.
type Repeats[E comparable] struct {
	mu    sync.Mutex
	seen  map[E]bool
	since time.Time
}

// First reports whether an event should be logged.
func (r *Repeats[E]) First(event E, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.Sub(r.since) > period || len(r.seen) >= maxRemembered {
		r.seen, r.since = map[E]bool{}, now
	}
	if r.seen[event] {
		return false
	}
	r.seen[event] = true
	return true
}
