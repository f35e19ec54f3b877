package storage

import (
	"container/heap"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
)

const (
	// DeadSuffix names the queue to which a record moves when its deliveries are used up.
	DeadSuffix = ".dead"

	watchTime = 5 * time.Minute
	// claimPause is for a store that failed.
	claimPause = time.Second
)

// Work is the mark of a record that is in a queue.
//
// It holds no deadline, as that would compare two machines' clocks. Each receiver
// counts Wait from when it first saw this Stamp.
type Work struct {
	Queue string        `json:"queue"`
	Stamp string        `json:"stamp"`
	Wait  time.Duration `json:"wait,omitempty"`
	// Holder is set while the record is leased, and differs for each delivery.
	Holder     string `json:"holder,omitempty"`
	Deliveries int    `json:"deliveries,omitempty"`
	// Limit, if set, bounds Deliveries.
	Limit int `json:"limit,omitempty"`
	// Since only orders those that are due at once.
	Since time.Time `json:"since"`
}

// NewWork returns a mark that is due at once.
func NewWork(queue string) *Work { return &Work{Queue: queue, Stamp: rand.Text(), Since: time.Now()} }

func (w *Work) renew(holder string, wait time.Duration) {
	w.Holder, w.Wait, w.Stamp = holder, wait, rand.Text()
}

// Queues hands out a Store's marked records, each to one receiver at a time.
type Queues struct {
	store Store
	log   *slog.Logger

	mu      sync.Mutex
	entries map[string]*entry
	lines   map[string]*line
	// changed is closed, and replaced, when a line has a new first entry.
	changed chan struct{}
}

// An entry is what is known of one marked record.
type entry struct {
	key   string
	work  Work
	due   time.Time
	index int // in its line, or -1 once a receiver here has taken it
}

// NewQueues returns queues that deliver while Run runs.
func NewQueues(store Store, log *slog.Logger) *Queues {
	return &Queues{store: store, log: log, entries: map[string]*entry{}, lines: map[string]*line{}, changed: make(chan struct{})}
}

// Run follows the store until ctx ends.
func (q *Queues) Run(ctx context.Context) {
	pause := backoff.Backoff{Min: 100 * time.Millisecond, Max: 5 * time.Second}
	for complained := false; ctx.Err() == nil; pause.Wait(ctx) {
		err := q.store.follow(ctx, func(marks map[string]*Work) {
			pause.Reset()
			complained = false
			q.replace(marks)
		}, func(key string, work *Work) {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.note(key, work, time.Now())
		})
		if err != nil && ctx.Err() == nil && !complained {
			complained = true
			q.log.Warn("cannot follow Core's queues; trying again", "error", err)
		}
	}
}

func (q *Queues) replace(marks map[string]*Work) {
	now := time.Now()
	q.mu.Lock()
	defer q.mu.Unlock()
	for key := range q.entries {
		if marks[key] == nil {
			q.note(key, nil, now)
		}
	}
	for key, work := range marks {
		q.note(key, work, now)
	}
}

// note records a mark, or with nil its end. The caller holds mu.
func (q *Queues) note(key string, work *Work, now time.Time) {
	if old := q.entries[key]; old != nil {
		if work != nil && work.Stamp == old.work.Stamp {
			return
		}
		delete(q.entries, key)
		q.leave(old)
	}
	if work != nil {
		e := &entry{key: key, work: *work, due: now.Add(work.Wait)}
		q.entries[key] = e
		q.join(e)
	}
}

func (q *Queues) join(e *entry) {
	l := q.lines[e.work.Queue]
	if l == nil {
		l = new(line)
		q.lines[e.work.Queue] = l
	}
	if heap.Push(l, e); e.index == 0 {
		close(q.changed)
		q.changed = make(chan struct{})
	}
}

func (q *Queues) leave(e *entry) {
	if l := q.lines[e.work.Queue]; e.index >= 0 {
		if heap.Remove(l, e.index); l.Len() == 0 {
			delete(q.lines, e.work.Queue)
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
			if !errors.Is(err, ErrUnavailable) {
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
		if l := q.lines[queue]; l != nil {
			first := (*l)[0]
			if !first.due.After(time.Now()) {
				q.leave(first)
				q.mu.Unlock()
				return first, nil
			}
			due = time.After(time.Until(first.due))
		}
		changed := q.changed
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
		q.join(e)
	}
}

// claim returns nil if the record has changed, which Run then hears of.
func (q *Queues) claim(ctx context.Context, e *entry, length time.Duration) (lease *Lease, _ error) {
	err := Update(ctx, q.store, e.key, func(r *Record) (Edit, error) {
		lease = nil
		switch {
		case r.Work == nil || r.Work.Stamp != e.work.Stamp:
			return Keep, nil
		case r.Work.Limit > 0 && r.Work.Deliveries >= r.Work.Limit:
			r.Work = NewWork(r.Work.Queue + DeadSuffix)
			return Write, nil
		}
		r.Work.Deliveries++
		r.Work.renew(rand.Text(), length)
		lease = &Lease{
			store: q.store, Key: r.Key, holder: r.Work.Holder,
			Value: r.Value, Delivery: r.Work.Deliveries, length: length, began: time.Now(),
		}
		return Write, nil
	})
	return lease, err
}

// A line is one queue's entries, as a heap with the first that is due on top.
type line []*entry

func (l *line) Len() int { return len(*l) }

func (l *line) Less(i, j int) bool {
	a, b := (*l)[i], (*l)[j]
	return a.due.Before(b.due) || a.due.Equal(b.due) && a.work.Since.Before(b.work.Since)
}

func (l *line) Swap(i, j int) {
	s := *l
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (l *line) Push(x any) {
	e := x.(*entry)
	e.index, *l = len(*l), append(*l, e)
}

func (l *line) Pop() any {
	last := len(*l) - 1
	e := (*l)[last]
	e.index, (*l)[last], *l = -1, nil, (*l)[:last]
	return e
}
