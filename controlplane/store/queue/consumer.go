package queue

import (
	"context"
	"errors"
	"sync"
	"time"
)

// A Consumer works through a queue.
type Consumer struct {
	Queue   string
	Workers int
	Lease   time.Duration
	// Ready, if set, waits until work can succeed, so that no deliveries are wasted.
	Ready func(context.Context) error
	// Handle takes the record out of the queue, or postpones it. If it fails, the
	// record is delivered again after a pause that grows to maxRetryPause.
	Handle func(context.Context, *Lease) error
}

const (
	firstRetryPause = 250 * time.Millisecond
	maxRetryPause   = 30 * time.Second
	// releaseTimeout keeps a store that is away from holding up a shutdown.
	releaseTimeout = 2 * time.Second
)

// Consume returns when ctx has ended, and the leases that it held have been released.
func (q *Queues) Consume(ctx context.Context, c Consumer) {
	var running sync.WaitGroup
	defer running.Wait()
	for free := make(chan struct{}, c.Workers); ctx.Err() == nil; {
		free <- struct{}{}
		if c.Ready != nil && c.Ready(ctx) != nil {
			return
		}
		lease, err := q.Receive(ctx, c.Queue, c.Lease)
		if err != nil {
			return
		}
		running.Go(func() {
			defer func() { <-free }()
			q.deliver(ctx, c, lease)
		})
	}
}

func (q *Queues) deliver(ctx context.Context, c Consumer, lease *Lease) {
	err := lease.hold(ctx, func(ctx context.Context) error { return c.Handle(ctx, lease) })
	if err == nil || errors.Is(err, ErrLeaseLost) {
		return
	}
	// If this fails, the lease runs out.
	releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	if ctx.Err() != nil {
		_ = lease.Postpone(releasing, 0)
		return
	}
	pause := min(firstRetryPause<<min(lease.Delivery-1, 10), maxRetryPause)
	q.log.Warn("work failed, and will be tried again", "queue", c.Queue, "key", lease.Key, "delivery", lease.Delivery, "after", pause, "error", err)
	_ = lease.Release(releasing, pause)
}
