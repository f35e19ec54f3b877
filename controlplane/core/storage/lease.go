package storage

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"
)

// ErrLeaseLost means that a record has been delivered anew, or has left its queue.
var ErrLeaseLost = errors.New("the lease was lost")

// A Lease is one delivery of a record. Only its holder can change the record's mark.
type Lease struct {
	Key string
	// Value is the record's as it was delivered, and Delivery counts from 1.
	Value    []byte
	Delivery int

	store  Store
	holder string
	length time.Duration
	began  time.Time
}

// Receipt lets any process take the lease over, with Resume.
func (l *Lease) Receipt() string { return l.holder + " " + l.Key }

// Resume returns a lease that has only its Key.
func (q *Queues) Resume(receipt string) *Lease {
	holder, key, _ := strings.Cut(receipt, " ")
	return &Lease{store: q.store, holder: holder, Key: key}
}

// Change is Update for as long as the lease is held.
func (l *Lease) Change(ctx context.Context, change func(*Record) (Edit, error)) error {
	return Update(ctx, l.store, l.Key, func(r *Record) (Edit, error) {
		if r.Work == nil || r.Work.Holder != l.holder || l.holder == "" {
			return Keep, ErrLeaseLost
		}
		return change(r)
	})
}

func (l *Lease) remark(ctx context.Context, change func(*Work)) error {
	return l.Change(ctx, func(r *Record) (Edit, error) {
		change(r.Work)
		return Write, nil
	})
}

// Extend starts the lease's time again.
func (l *Lease) Extend(ctx context.Context) error {
	return l.remark(ctx, func(w *Work) { w.renew(w.Holder, w.Wait) })
}

// Finish deletes the record.
func (l *Lease) Finish(ctx context.Context) error {
	return l.Change(ctx, func(*Record) (Edit, error) { return Remove, nil })
}

// Release has the record delivered again after a delay.
func (l *Lease) Release(ctx context.Context, delay time.Duration) error {
	return l.remark(ctx, func(w *Work) { w.renew("", delay) })
}

// Postpone is Release without counting this delivery.
func (l *Lease) Postpone(ctx context.Context, delay time.Duration) error {
	return l.remark(ctx, func(w *Work) {
		w.Deliveries--
		w.renew("", delay)
	})
}

// hold extends the lease while work runs. work's context ends when the lease is
// lost, and before any other receiver could take it for lack of an extension.
func (l *Lease) hold(ctx context.Context, work func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	safe := l.length * 4 / 5
	lapse := time.AfterFunc(safe-time.Since(l.began), func() { stop(ErrLeaseLost) })
	defer lapse.Stop()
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
			asked := time.Now()
			if err := l.Extend(ctx); err == nil {
				lapse.Reset(safe - time.Since(asked))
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
