package main

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/exchange"
)

// clock is the layout of a time of day in the programs' logs.
const clock = "15:04:05.000"

// An attempt is anything that should work: an exchange, a change, or the healing of
// a fault.
type attempt struct {
	what, where string
	// needs are the parts whose outage excuses a plain failure.
	needs        []string
	began, ended time.Time
	// order is set if the ledger has the backend's side.
	order exchange.Order
	err   error
}

func (a attempt) String() string {
	return fmt.Sprintf("%s +%v: %s (%s): %v", a.began.Format(clock), a.ended.Sub(a.began).Round(time.Millisecond), a.what, a.where, a.err)
}

// An outage lasts from just before a fault until its parts have been seen to work.
type outage struct {
	parts []string
	// ended is zero while it lasts.
	began, ended time.Time
}

func (o outage) excuses(a attempt) bool {
	return !exchange.IsViolation(a.err) && !a.ended.Before(o.began) && (o.ended.IsZero() || a.began.Before(o.ended)) &&
		slices.ContainsFunc(a.needs, func(part string) bool { return slices.Contains(o.parts, part) })
}

// A journal has all that happened. It logs faults and failures as they come.
type journal struct {
	mu       sync.Mutex
	log      io.Writer
	attempts []attempt
	outages  []outage
}

func (j *journal) logf(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	fmt.Fprintln(j.log, time.Now().Format(clock), fmt.Sprintf(format, args...))
}

// end enters an attempt that has just ended.
func (j *journal) end(a attempt, err error) {
	a.ended, a.err = time.Now(), err
	if err != nil {
		j.logf("  failed: %v", a)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.attempts = append(j.attempts, a)
}

// try makes an attempt that has no excuse, and reports whether it succeeded.
func (j *journal) try(what, where string, steps func(must.TB)) (ok bool) {
	a := attempt{what: what, where: where, began: time.Now()}
	err := must.Try(steps)
	j.end(a, err)
	return err == nil
}

// fail enters a failure that has no excuse.
func (j *journal) fail(what string, err error) { j.end(attempt{what: what, began: time.Now()}, err) }

// beginOutage records that the parts are out until healed is called.
func (j *journal) beginOutage(parts ...string) (healed func()) {
	j.logf("  out: %v", parts)
	j.mu.Lock()
	defer j.mu.Unlock()
	n := len(j.outages)
	j.outages = append(j.outages, outage{parts: parts, began: time.Now()})
	return func() {
		j.logf("  back: %v", parts)
		j.mu.Lock()
		defer j.mu.Unlock()
		j.outages[n].ended = time.Now()
	}
}

// A count says how attempts ended.
type count struct{ done, excused, wrong int }

// A summary says how all of a journal's attempts ended.
type summary struct {
	counts map[string]count // by what was attempted
	wrong  []attempt
	// bytes is the content of the exchanges that were whole.
	bytes int
}

func (j *journal) summarize(ledger *exchange.Ledger) summary {
	j.mu.Lock()
	defer j.mu.Unlock()
	v := summary{counts: map[string]count{}}
	for _, a := range j.attempts {
		if a.order.ID != "" && (a.order.Cut == 0 || ledger.Arrivals(a.order.ID) > 0) {
			a.err = ledger.Verify(a.order, a.err)
		}
		c := v.counts[a.what]
		switch {
		case a.err == nil && a.order.Cut != 0 && !ledger.Broken(a.order.ID):
			// The abort came too early or too late to show anything.
		case a.err == nil:
			c.done++
			if a.order.Cut == 0 && a.what != cutByFault {
				v.bytes += a.order.Up + a.order.Down
			}
		case slices.ContainsFunc(j.outages, func(o outage) bool { return o.excuses(a) }):
			c.excused++
		default:
			c.wrong++
			v.wrong = append(v.wrong, a)
		}
		v.counts[a.what] = c
	}
	return v
}

func (v summary) total() (sum count) {
	for _, c := range v.counts {
		sum = count{sum.done + c.done, sum.excused + c.excused, sum.wrong + c.wrong}
	}
	return sum
}

// missing returns those of the names that were never done.
func (v summary) missing(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return v.counts[name].done > 0 })
}
