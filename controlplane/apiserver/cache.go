package apiserver

import (
	"sync"
	"time"
)

const (
	// cacheTime is how long another replica's change of a team or a provider can go unseen.
	cacheTime = time.Second
	maxCached = 4096
)

// A cache spares the store a read for each request.
type cache[T any] struct {
	mu      sync.Mutex
	entries map[string]cached[T]
	cleared time.Time
}

type cached[T any] struct {
	value T
	asked time.Time
}

func (c *cache[T]) get(key string, load func() (T, error)) (T, error) {
	asked := time.Now()
	c.mu.Lock()
	entry := c.entries[key]
	c.mu.Unlock()
	if asked.Sub(entry.asked) < cacheTime {
		return entry.value, nil
	}
	value, err := load()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && asked.After(c.cleared) {
		if c.entries == nil || len(c.entries) >= maxCached {
			c.entries = map[string]cached[T]{}
		}
		c.entries[key] = cached[T]{value, asked}
	}
	return value, err
}

// clear follows this replica's own write.
func (c *cache[T]) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries, c.cleared = nil, time.Now()
}
