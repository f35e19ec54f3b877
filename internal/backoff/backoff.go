// Package backoff spaces out retries.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff doubles a delay from Min to Max. Each delay is drawn from the upper
// half of its range, so that clients which failed together do not retry
// together.
type Backoff struct {
	Min, Max time.Duration
	current  time.Duration
}

// Next returns the next delay.
func (b *Backoff) Next() time.Duration {
	b.current = min(max(2*b.current, b.Min), b.Max)
	return b.current/2 + rand.N(b.current/2+1) //nolint:gosec // Jitter need not be unpredictable.
}

// Reset starts again from Min.
func (b *Backoff) Reset() { b.current = 0 }

// Wait sleeps for the next delay, and returns false if ctx ends first.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
