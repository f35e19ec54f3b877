// Package readcache spares the store a read for each request to the API.
package readcache

import (
	"sync"
	"time"
)

const (
	// MaxAge is how long another replica's change of a team or a provider can go unseen.
	MaxAge    = time.Second
	maxCached = 4096
)

// A Cache keeps values for MaxAge. Its zero value is ready for use.
type Cache[T any] struct {
	mu      sync.Mutex
	entries map[string]cached[T]
	cleared time.Time
}

type cached[T any] struct {
	value T
	began time.Time
}

// Get returns a key's value, which comes from load unless a recent one is kept.
func (c *Cache[T]) Get(key string, load func() (T, error)) (T, error) {
	began := time.Now()
	c.mu.Lock()
	entry := c.entries[key]
	c.mu.Unlock()
	if began.Sub(entry.began) < MaxAge {
		return entry.value, nil
	}
	value, err := load()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && began.After(c.cleared) {
		if c.entries == nil || len(c.entries) >= maxCached {
			c.entries = map[string]cached[T]{}
		}
		c.entries[key] = cached[T]{value, began}
	}
	return value, err
}

// Clear forgets all values, and those that are being loaded. It follows this replica's own writes.
func (c *Cache[T]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries, c.cleared = nil, time.Now()
}
