package queue

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
)

// ErrLeaseLost means that a record has been delivered anew, or has left its queue.
var ErrLeaseLost = errors.New("the lease was lost")

// A Lease is one delivery of a record. Only its holder can change the record's place in the queue.
type Lease struct {
	Key string
	// Value is the record's as it was delivered, and Delivery counts from 1.
	Value    []byte
	Delivery int

	records store.Records
	holder  string
	length  time.Duration
	began   time.Time
}

// Receipt lets any process take the lease over, with Resume.
func (l *Lease) Receipt() string { return l.holder + " " + l.Key }

// Resume returns a lease that has only its Key.
func (q *Queues) Resume(receipt string) *Lease {
	holder, key, _ := strings.Cut(receipt, " ")
	return &Lease{records: q.records, holder: holder, Key: key}
}

// Change is Update for as long as the lease is held.
func (l *Lease) Change(ctx context.Context, change func(*store.Record) (store.Edit, error)) error {
	return store.Update(ctx, l.records, l.Key, func(r *store.Record) (store.Edit, error) {
		if r.Work == nil || r.Work.Holder != l.holder || l.holder == "" {
			return store.Keep, ErrLeaseLost
		}
		return change(r)
	})
}

func (l *Lease) changeWork(ctx context.Context, change func(*store.Work)) error {
	return l.Change(ctx, func(r *store.Record) (store.Edit, error) {
		change(r.Work)
		return store.Write, nil
	})
}

// Extend starts the lease's time again.
func (l *Lease) Extend(ctx context.Context) error {
	return l.changeWork(ctx, func(w *store.Work) { restamp(w, w.Holder, w.Wait) })
}

// Finish deletes the record.
func (l *Lease) Finish(ctx context.Context) error {
	return l.Change(ctx, func(*store.Record) (store.Edit, error) { return store.Remove, nil })
}

// Release has the record delivered again after a delay.
func (l *Lease) Release(ctx context.Context, delay time.Duration) error {
	return l.changeWork(ctx, func(w *store.Work) { restamp(w, "", delay) })
}

// Postpone is Release without counting this delivery.
func (l *Lease) Postpone(ctx context.Context, delay time.Duration) error {
	return l.changeWork(ctx, func(w *store.Work) {
		w.Deliveries--
		restamp(w, "", delay)
	})
}

// hold extends the lease while work runs. work's context ends when the lease is
// lost, and before any other receiver could take it for lack of an extension.
func (l *Lease) hold(ctx context.Context, work func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	safe := l.length * 4 / 5
	expiry := time.AfterFunc(safe-time.Since(l.began), func() { stop(ErrLeaseLost) })
	defer expiry.Stop()
	var extending sync.WaitGroup
	defer extending.Wait()
	defer stop(nil)
	extending.Go(func() {
		for tick := time.Tick(l.length / 4); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
			}
			sent := time.Now()
			if err := l.Extend(ctx); err == nil {
				expiry.Reset(safe - time.Since(sent))
			} else if errors.Is(err, ErrLeaseLost) {
				stop(err)
			}
		}
	})
	err := work(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
