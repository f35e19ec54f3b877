package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

type options struct {
	duration time.Duration
	seed     uint64
	logs     string
}

// A soak is one run.
type soak struct {
	options
	*site
	journal *journal
	// stopping is closed when nothing new is to begin. What has begun is left to finish.
	stopping chan struct{}
	workers  sync.WaitGroup
	orders   atomic.Uint64
}

func run(ctx context.Context, t must.TB, o options, out io.Writer) {
	must.Do(t, os.MkdirAll(o.logs, 0o750))
	events := must.Get(os.Create(filepath.Join(o.logs, "events.log")))(t)
	defer events.Close()
	r := must.Get(rig.New(""))(t)
	defer func() {
		logs := withoutTraces(r.Logs(math.MaxInt))
		must.Do(t, errors.Join(os.WriteFile(filepath.Join(o.logs, "programs.log"), []byte(logs), 0o600), r.Close()))
	}()
	r.Bin = must.Get(rig.Build(r.Dir))(t)
	s := &soak{options: o, site: &site{rig: r}, journal: &journal{log: events}, stopping: make(chan struct{})}
	s.setUp(ctx, t)

	fmt.Fprintf(out, "Running for %v with seed %d.\n", o.duration, o.seed)
	meter := s.newMeter()
	s.workers.Go(func() { s.measure(ctx, meter) })
	s.workers.Go(func() { s.sendTraffic(ctx) })
	s.workers.Go(func() { s.churn(ctx) })
	s.workers.Go(func() { s.injectFaults(ctx) })
	for _, w := range s.withRole(stable) {
		s.holdConnections(ctx, w)
	}
	for _, w := range s.withRole(sleeping) {
		s.workers.Go(func() { s.wakeRepeatedly(ctx, w) })
	}
	s.awaitEnd(ctx, out)
	close(s.stopping)
	s.workers.Wait()
	must.Do(t, errors.Join(ctx.Err(), meter.save(o.logs), s.report(out, meter)))
}

// awaitEnd reports progress until the time is up. A short run on a busy machine is then
// extended until every expected event has happened.
func (s *soak) awaitEnd(ctx context.Context, out io.Writer) {
	began := time.Now()
	for left := s.duration; left > time.Minute && backoff.Sleep(ctx, time.Minute); left = s.duration - time.Since(began) {
		sum := s.journal.summarize(&s.ledger).total()
		fmt.Fprintf(out, "%v: %d done, %d failed at a fault, %d wrong\n", time.Since(began).Round(time.Minute), sum.done, sum.excused, sum.wrong)
	}
	backoff.Sleep(ctx, s.duration-time.Since(began))
	for end := time.Now().Add(rig.Timeout); len(s.journal.summarize(&s.ledger).missing(expected())) > 0; {
		if time.Now().After(end) || !backoff.Sleep(ctx, time.Second) {
			return
		}
	}
}

// expected lists what must have happened by the end.
func expected() (names []string) {
	for _, k := range mix {
		names = append(names, k.name)
	}
	names = append(names, longStream, longWebSocket, fellAsleep, woke, nearTTL)
	names = append(names, created, changed, userRevoked, agentRevoked, deleted, renamed)
	for _, f := range faults {
		names = append(names, f.name)
	}
	return append(names, cutByFault, resumed)
}

// pause waits, and reports whether the run goes on.
func (s *soak) pause(d time.Duration) bool {
	select {
	case <-s.stopping:
		return false
	case <-time.After(d):
		return true
	}
}

// newRand returns the random numbers for one goroutine.
func (s *soak) newRand(purpose string) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, s.seed, purpose)))) //nolint:gosec // It must be repeatable.
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

// jitter returns between half of d and one and a half times d.
func jitter(rng *rand.Rand, d time.Duration) time.Duration {
	return time.Duration((0.5 + rng.Float64()) * float64(d))
}
