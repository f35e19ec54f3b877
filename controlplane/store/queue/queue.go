// Package queue hands out stored records to workers, each to one at a time, under a lease.
//
// Kubernetes cannot write two objects at once. So a queue has no messages of its
// own: any record can carry a store.Work that puts it in a queue, and a change and the
// work that it calls for are one write.
package queue

import (
	"container/heap"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/notify"
)

const (
	// DeadSuffix names the queue to which a record moves when its deliveries are used up.
	DeadSuffix = ".dead"

	// claimPause is how long a record waits after the store failed to lease it.
	claimPause = time.Second
)

// restamp gives work a new holder and wait, which every receiver then counts afresh.
func restamp(w *store.Work, holder string, wait time.Duration) {
	w.Holder, w.Wait, w.Stamp = holder, wait, rand.Text()
}

// Queues is all the queues of one store of records.
type Queues struct {
	records store.Records
	log     *slog.Logger

	// mu is notified when a queue has a new first entry.
	mu      notify.Mutex
	entries map[string]*entry
	heaps   map[string]*dueHeap
}

// An entry is what is known of one queued record.
type entry struct {
	key   string
	work  store.Work
	due   time.Time
	index int // in its heap, or -1 once a receiver here has taken it
}

// New returns queues that deliver while Run runs.
func New(records store.Records, log *slog.Logger) *Queues {
	return &Queues{records: records, log: log, entries: map[string]*entry{}, heaps: map[string]*dueHeap{}}
}

// Run follows the store until ctx ends.
func (q *Queues) Run(ctx context.Context) {
	pause := backoff.Backoff{Min: 100 * time.Millisecond, Max: 5 * time.Second}
	for warned := false; ctx.Err() == nil; pause.Wait(ctx) {
		err := q.records.FollowWork(ctx, func(queued map[string]*store.Work) {
			pause.Reset()
			warned = false
			q.replace(queued)
		}, func(key string, work *store.Work) {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.set(key, work, time.Now())
		})
		if err != nil && ctx.Err() == nil && !warned {
			warned = true
			q.log.Warn("cannot follow Core's queues; trying again", "error", err)
		}
	}
}

func (q *Queues) replace(queued map[string]*store.Work) {
	now := time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	for key := range q.entries {
		if queued[key] == nil {
			q.set(key, nil, now)
		}
	}
	for key, work := range queued {
		q.set(key, work, now)
	}
}

// set records a record's place in a queue, or with nil that it has none. The caller holds mu.
func (q *Queues) set(key string, work *store.Work, now time.Time) {
	if old := q.entries[key]; old != nil {
		if work != nil && work.Stamp == old.work.Stamp {
			return
		}
		delete(q.entries, key)
		q.remove(old)
	}
	if work != nil {
		e := &entry{key: key, work: *work, due: now.Add(work.Wait)}
		q.entries[key] = e
		q.push(e)
	}
}

func (q *Queues) push(e *entry) {
	h := q.heaps[e.work.Queue]
	if h == nil {
		h = new(dueHeap)
		q.heaps[e.work.Queue] = h
	}
	heap.Push(h, e)
	if e.index == 0 {
		q.mu.Broadcast()
	}
}

func (q *Queues) remove(e *entry) {
	if h := q.heaps[e.work.Queue]; e.index >= 0 {
		heap.Remove(h, e.index)
		if h.Len() == 0 {
			delete(q.heaps, e.work.Queue)
		}
	}
}

// Receive waits for a record of a queue, and leases it.
func (q *Queues) Receive(ctx context.Context, queue string, length time.Duration) (*Lease, error) {
	for {
		e, err := q.take(ctx, queue)
		if err != nil {
			return nil, err
		}
		// A claim that was cut off might leave the record leased to nobody.
		lease, err := q.claim(context.WithoutCancel(ctx), e, length)
		switch {
		case err != nil:
			q.putBack(e)
			if !errors.Is(err, store.ErrUnavailable) {
				q.log.Error("cannot lease a record", "key", e.key, "error", err)
			}
		case lease != nil && ctx.Err() != nil:
			return nil, errors.Join(ctx.Err(), lease.Postpone(context.WithoutCancel(ctx), 0))
		case lease != nil:
			return lease, nil
		}
	}
}

func (q *Queues) take(ctx context.Context, queue string) (*entry, error) {
	for ctx.Err() == nil {
		var due <-chan time.Time
		q.mu.Lock()
		if h := q.heaps[queue]; h != nil {
			first := (*h)[0]
			if !first.due.After(time.Now()) {
				q.remove(first)
				q.mu.Unlock()
				return first, nil
			}
			due = time.After(time.Until(first.due))
		}
		changed := q.mu.Changed()
		q.mu.Unlock()
		select {
		case <-due:
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

func (q *Queues) putBack(e *entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.entries[e.key] == e {
		e.due = time.Now().Add(claimPause)
		q.push(e)
	}
}

// claim returns nil if the record has changed, which Run then learns from the store.
func (q *Queues) claim(ctx context.Context, e *entry, length time.Duration) (lease *Lease, _ error) {
	err := store.Update(ctx, q.records, e.key, func(r *store.Record) (store.Edit, error) {
		lease = nil
		switch {
		case r.Work == nil || r.Work.Stamp != e.work.Stamp:
			return store.Keep, nil
		case r.Work.Limit > 0 && r.Work.Deliveries >= r.Work.Limit:
			r.Work = store.NewWork(r.Work.Queue + DeadSuffix)
			return store.Write, nil
		}
		r.Work.Deliveries++
		restamp(r.Work, rand.Text(), length)
		lease = &Lease{
			records: q.records, Key: r.Key, holder: r.Work.Holder,
			Value: r.Value, Delivery: r.Work.Deliveries, length: length, began: time.Now(),
		}
		return store.Write, nil
	})
	return lease, err
}

// A dueHeap has one queue's entries, with the first that is due on top.
type dueHeap []*entry

func (h *dueHeap) Len() int { return len(*h) }

func (h *dueHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return a.due.Before(b.due) || a.due.Equal(b.due) && a.work.Since.Before(b.work.Since)
}

func (h *dueHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (h *dueHeap) Push(x any) {
	e := x.(*entry)
	e.index, *h = len(*h), append(*h, e)
}

func (h *dueHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	e.index, (*h)[last], *h = -1, nil, (*h)[:last]
	return e
}
