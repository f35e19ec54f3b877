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
	// meanPause is the mean pause between a flow's exchanges. It leaves two cores time
	// for several clusters.
	meanPause = 1500 * time.Millisecond
	// slowMeanPause is for flows with slow exchanges, so that a fault meets most of them open.
	slowMeanPause = 300 * time.Millisecond
	// maxExchanges bounds a flow that is never stopped.
	maxExchanges = 1000
)

// A load is steady traffic in many flows. No exchange is ever tried again.
type load struct {
	stop    context.CancelFunc
	workers sync.WaitGroup
	runs    []*flowRun
}

// A flowRun repeats one flow during a load, and records the outcomes.
type flowRun struct {
	*flow
	meanPause time.Duration
	succeeded atomic.Int32
	outcomes  []outcome
}

type outcome struct {
	order        exchange.Order
	began, ended time.Time
	err          error
}

// startLoad returns once every flow has worked.
func (s *site) startLoad(t *testing.T, entries []entry, workloads ...*workload) *load {
	t.Helper()
	var runs []*flowRun
	for _, w := range workloads {
		for i, e := range entries {
			kinds := []exchangeKind{keepAlivePost, echo, longStream}
			if i == 0 {
				kinds = append(kinds, get, freshGet, freshPost, http2Post, download)
			}
			for _, k := range kinds {
				r := &flowRun{flow: s.flow(k, e, w), meanPause: meanPause}
				if k.pause > 0 {
					r.meanPause = slowMeanPause
				}
				runs = append(runs, r)
			}
		}
	}
	return startRuns(t, runs)
}

func startRuns(t *testing.T, runs []*flowRun) *load {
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

func (r *flowRun) repeat(ctx context.Context, stop <-chan struct{}) {
	defer r.transport.CloseIdleConnections()
	for range maxExchanges {
		select {
		case <-stop:
			return
		case <-time.After(rand.N(2 * r.meanPause)): //nolint:gosec // It only keeps flows out of step.
		}
		ctx, cancel := context.WithTimeout(ctx, rig.Timeout)
		o := outcome{order: r.order(), began: time.Now()}
		o.err = exchange.MarkTimeout(r.exchange(ctx, o.order))
		if o.err == nil {
			r.succeeded.Add(1)
		}
		cancel()
		o.ended = time.Now()
		r.outcomes = append(r.outcomes, o)
	}
}

// awaitProgress waits until every flow has completed one more exchange successfully.
func (l *load) awaitProgress(t *testing.T) {
	t.Helper()
	before := mapSlice(l.runs, func(r *flowRun) int32 { return r.succeeded.Load() })
	// The extra time lets an exchange that hangs report its own timeout first.
	err := rig.Poll(rig.Timeout+10*time.Second, func() error {
		for i, r := range l.runs {
			if r.succeeded.Load() == before[i] {
				return fmt.Errorf("%v does not work", r.flow)
			}
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

// noFlows matches no flow, so that no failure is allowed.
func noFlows(*flow) bool { return false }

// finish ends the load once every flow works. It fails the test for any integrity violation, and
// for any failure in a flow that mayFail does not match.
func (l *load) finish(t *testing.T, mayFail func(*flow) bool) {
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
			if exchange.IsViolation(err) || err != nil && !mayFail(r.flow) {
				wrong = append(wrong, fmt.Sprintf("%s +%v: %v: %v", o.began.Format("15:04:05.000"), took.Round(time.Millisecond), r.flow, err))
			}
		}
	}
	t.Logf("%d exchanges, of which %d failed; the slowest short one took %v", total, failed, slowest.Round(time.Millisecond))
	if len(wrong) > 0 {
		slices.Sort(wrong)
		t.Errorf("%d went wrong, first:\n%s", len(wrong), strings.Join(wrong[:min(len(wrong), 15)], "\n"))
	}
}
