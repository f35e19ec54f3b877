package exchange

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
)

// These are the violations. A fault may make an exchange fail, but never in one of these ways.
var (
	ErrTruncated = errors.New("silently truncated")
	ErrRejected  = errors.New("refused as unknown or forbidden")
	errCorrupt   = errors.New("corrupt")
	errMisrouted = errors.New("misrouted")
	errNotOnce   = errors.New("not delivered exactly once")
	errHung      = errors.New("neither finished nor failed")
)

// IsViolation reports whether err is one that no fault excuses.
func IsViolation(err error) bool {
	for _, violation := range []error{errCorrupt, errMisrouted, ErrTruncated, errNotOnce, ErrRejected, errHung} {
		if errors.Is(err, violation) {
			return true
		}
	}
	return false
}

// MarkTimeout turns a time-out into a violation, for an exchange that had all the time that it could need.
func MarkTimeout(err error) error {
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
	arrivals  int
	broken    bool
	violation error
}

// Arrivals returns how often an exchange has reached a backend.
func (l *Ledger) Arrivals(id string) int { return l.receipt(id).arrivals }

// Broken reports whether a backend has seen an exchange end early.
func (l *Ledger) Broken(id string) bool { return l.receipt(id).broken }

// Verify adds the violations that the backend saw to a client's error. A GET may
// arrive twice, since HTTP lets a proxy repeat it.
func (l *Ledger) Verify(o Order, err error) error {
	r := l.receipt(o.ID)
	if r.arrivals > 1 && o.Up > 0 || r.arrivals == 0 && err == nil {
		err = errors.Join(err, fmt.Errorf("%w: it arrived %d times", errNotOnce, r.arrivals))
	}
	return errors.Join(err, r.violation)
}

func (l *Ledger) recordArrival(id string) { l.update(id, func(r *receipt) { r.arrivals++ }) }

// recordError records how a backend's part ended.
func (l *Ledger) recordError(id string, err error) {
	if err == nil {
		return
	}
	l.update(id, func(r *receipt) {
		r.broken = true
		if IsViolation(err) {
			r.violation = fmt.Errorf("at the backend: %w", err)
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
