// Package notify lets goroutines wait for a change of shared state. Unlike a wait on a
// sync.Cond, such a wait can end with a context.
package notify

import (
	"context"
	"sync"
)

// A Mutex guards state that other goroutines wait for. The zero value is ready to use.
type Mutex struct {
	sync.Mutex
	// changed is nil while nobody waits.
	changed chan struct{}
}

// Changed returns a channel that the next Broadcast closes. The caller holds the lock.
func (m *Mutex) Changed() <-chan struct{} {
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	return m.changed
}

// Broadcast wakes all waiters. The caller holds the lock.
func (m *Mutex) Broadcast() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// Await returns once done holds. It calls done with the lock held, now and after each Broadcast.
func (m *Mutex) Await(ctx context.Context, done func() bool) error {
	for {
		m.Lock()
		if done() {
			m.Unlock()
			return nil
		}
		changed := m.Changed()
		m.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
