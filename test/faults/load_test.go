//go:build e2e && linux

package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/exchange"
)

const (
	// pace is the mean pause between a lane's exchanges. It leaves two cores time
	// for several clusters.
	pace = 1500 * time.Millisecond
	// slowPace is for lanes with slow exchanges, so that a fault meets most of them open.
	slowPace = 300 * time.Millisecond
	// maxExchanges stops a lane that nothing else has.
	maxExchanges = 1000
)

// A load is steady traffic in many lanes. No exchange is ever tried again.
type load struct {
	stop    context.CancelFunc
	workers sync.WaitGroup
	runs    []*run
}

// A run is a lane's part in a load.
type run struct {
	*lane
	pace     time.Duration
	whole    atomic.Int32
	outcomes []outcome
}

type outcome struct {
	order        exchange.Order
	began, ended time.Time
	err          error
}

// startLoad returns once every lane has worked.
func (s *site) startLoad(t *testing.T, entries []entry, workloads ...*workload) *load {
	t.Helper()
	var runs []*run
	for _, w := range workloads {
		for i, e := range entries {
			kinds := []kind{keptPost, echo, longStream}
			if i == 0 {
				kinds = append(kinds, get, freshGet, freshPost, http2Post, download)
			}
			for _, k := range kinds {
				r := &run{lane: s.lane(k, e, w), pace: pace}
				if k.pause > 0 {
					r.pace = slowPace
				}
				runs = append(runs, r)
			}
		}
	}
	return startRuns(t, runs)
}

func startRuns(t *testing.T, runs []*run) *load {
	t.Helper()
	running, stop := context.WithCancel(t.Context())
	l := &load{stop: stop, runs: runs}
	t.Cleanup(l.workers.Wait)
	for _, r := range runs {
		l.workers.Go(func() { r.repeat(t.Context(), running.Done()) })
	}
	l.awaitProgress(t)
	return l
}

func (r *run) repeat(ctx context.Context, stop <-chan struct{}) {
	defer r.transport.CloseIdleConnections()
	for range maxExchanges {
		select {
		case <-stop:
			return
		case <-time.After(rand.N(2 * r.pace)): //nolint:gosec // It only keeps lanes out of step.
		}
		ctx, cancel := context.WithTimeout(ctx, rig.Timeout)
		o := outcome{order: r.order(), began: time.Now()}
		if o.err = exchange.MarkTimeout(r.exchange(ctx, o.order)); o.err == nil {
			r.whole.Add(1)
		}
		cancel()
		o.ended = time.Now()
		r.outcomes = append(r.outcomes, o)
	}
}

// awaitProgress waits until every lane has finished one more exchange whole.
func (l *load) awaitProgress(t *testing.T) {
	t.Helper()
	before := each(l.runs, func(r *run) int32 { return r.whole.Load() })
	// An exchange that hangs should get to say so first.
	err := rig.Poll(rig.Timeout+10*time.Second, func() error {
		for i, r := range l.runs {
			if r.whole.Load() == before[i] {
				return fmt.Errorf("%v does not work", r.lane)
			}
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

// nobody excuses no lane.
func nobody(*lane) bool { return false }

// finish ends the load once every lane works. It fails the test for any harm, and
// for any failure in a lane that is not excused.
func (l *load) finish(t *testing.T, excused func(*lane) bool) {
	t.Helper()
	l.awaitProgress(t)
	l.stop()
	l.workers.Wait()

	var total, failed int
	var slowest time.Duration
	var wrong []string
	for _, r := range l.runs {
		for _, o := range r.outcomes {
			total++
			err, took := r.site.ledger.Verify(o.order, o.err), o.ended.Sub(o.began)
			if err != nil {
				failed++
			} else if r.pause == 0 {
				slowest = max(slowest, took)
			}
			if exchange.IsViolation(err) || err != nil && !excused(r.lane) {
				wrong = append(wrong, fmt.Sprintf("%s +%v: %v: %v", o.began.Format("15:04:05.000"), took.Round(time.Millisecond), r.lane, err))
			}
		}
	}
	t.Logf("%d exchanges, of which %d failed; the slowest short one took %v", total, failed, slowest.Round(time.Millisecond))
	if len(wrong) > 0 {
		slices.Sort(wrong)
		t.Errorf("%d went wrong, first:\n%s", len(wrong), strings.Join(wrong[:min(len(wrong), 15)], "\n"))
	}
}
