package exchange

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
)

// A fault may make an exchange fail. It may never do one of these things.
var (
	ErrTruncated = errors.New("silently truncated")
	ErrDisowned  = errors.New("refused as unknown or forbidden")
	errCorrupt   = errors.New("corrupt")
	errMisrouted = errors.New("misrouted")
	errNotOnce   = errors.New("not delivered exactly once")
	errHung      = errors.New("neither finished nor failed")
)

// Harmful reports whether err is one that no fault excuses.
func Harmful(err error) bool {
	for _, harm := range []error{errCorrupt, errMisrouted, ErrTruncated, errNotOnce, ErrDisowned, errHung} {
		if errors.Is(err, harm) {
			return true
		}
	}
	return false
}

// Hung makes a time-out harmful, for an exchange that had all the time that it could need.
func Hung(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%w: %w", errHung, err)
	}
	return err
}

// A Ledger has what the backends saw of each exchange. The zero value is empty.
type Ledger struct {
	mu       sync.Mutex
	receipts map[string]receipt // by ID
}

type receipt struct {
	arrivals int
	broken   bool
	harm     error
}

// Arrivals returns how often an exchange has reached a backend.
func (l *Ledger) Arrivals(id string) int { return l.receipt(id).arrivals }

// Broken reports whether a backend has seen an exchange end early.
func (l *Ledger) Broken(id string) bool { return l.receipt(id).broken }

// Judge adds the backend's side to what a client made of an exchange. A GET may
// arrive twice, since HTTP lets a proxy repeat it.
func (l *Ledger) Judge(o Order, err error) error {
	r := l.receipt(o.ID)
	if r.arrivals > 1 && o.Up > 0 || r.arrivals == 0 && err == nil {
		err = errors.Join(err, fmt.Errorf("%w: it arrived %d times", errNotOnce, r.arrivals))
	}
	return errors.Join(err, r.harm)
}

func (l *Ledger) arrived(id string) { l.update(id, func(r *receipt) { r.arrivals++ }) }

// note records how a backend's part ended.
func (l *Ledger) note(id string, err error) {
	if err == nil {
		return
	}
	l.update(id, func(r *receipt) {
		if r.broken = true; Harmful(err) {
			r.harm = fmt.Errorf("at the backend: %w", err)
		}
	})
}

func (l *Ledger) update(id string, change func(*receipt)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.receipts == nil {
		l.receipts = map[string]receipt{}
	}
	r := l.receipts[id]
	change(&r)
	l.receipts[id] = r
}

func (l *Ledger) receipt(id string) receipt {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.receipts[id]
}
