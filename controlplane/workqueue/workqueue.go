// Package workqueue runs the leader's reconciliation loops: a queue of things to look at, and
// workers that take each one in turn.
package workqueue

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
)

// Config configures a Queue.
type Config[T comparable] struct {
	// Reconcile returns when to reconcile the item again, or zero to wait for the next Add. It is
	// never called for one item twice at the same time.
	Reconcile func(context.Context, T) (again time.Duration, err error)
	// Failed is told of each error of Reconcile, except those that the end of the Queue has caused.
	Failed func(T, error)

	Workers int
	// Timeout frees a worker whose request gets no answer.
	Timeout time.Duration
	// After an error the pause before the next attempt doubles, from MinRetry to MaxRetry.
	MinRetry, MaxRetry time.Duration
}

// A Queue holds each item at most once.
type Queue[T comparable] struct {
	config Config[T]
	items  priorityqueue.PriorityQueue[T]
}

// New returns a Queue that accepts items until ctx ends.
func New[T comparable](ctx context.Context, config Config[T]) *Queue[T] {
	items := priorityqueue.New("", func(o *priorityqueue.Opts[T]) {
		o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[T](config.MinRetry, config.MaxRetry)
	})
	context.AfterFunc(ctx, items.ShutDown)
	return &Queue[T]{config, items}
}

// Add queues an item without blocking. An urgent item, for which a client may be waiting, goes first.
func (q *Queue[T]) Add(item T, urgent bool) {
	priority := 0
	if urgent {
		priority = 1
	}
	q.items.AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, item)
}

// AddAfter queues an item after a delay.
func (q *Queue[T]) AddAfter(item T, delay time.Duration) { q.items.AddAfter(item, delay) }

// Run reconciles items until ctx ends, which must be the context that New was given.
func (q *Queue[T]) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for range q.config.Workers {
		workers.Go(func() { q.work(ctx) })
	}
	workers.Wait()
}

func (q *Queue[T]) work(ctx context.Context) {
	for {
		item, priority, shutDown := q.items.GetWithPriority()
		if shutDown || ctx.Err() != nil {
			return
		}
		again, err := q.reconcile(ctx, item)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			q.config.Failed(item, err)
			q.items.AddWithOpts(priorityqueue.AddOpts{RateLimited: true, Priority: &priority}, item)
		default:
			q.items.Forget(item)
			if again > 0 {
				q.items.AddAfter(item, again)
			}
		}
		q.items.Done(item)
	}
}

// reconcile turns a panic into an error, so that one user's object cannot take down every leader in turn.
func (q *Queue[T]) reconcile(ctx context.Context, item T) (again time.Duration, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, q.config.Timeout)
	defer cancel()
	return q.config.Reconcile(ctx, item)
}
