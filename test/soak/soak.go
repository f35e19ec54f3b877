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
	// over is closed when nothing new is to begin. What has begun is left to finish.
	over    chan struct{}
	workers sync.WaitGroup
	orders  atomic.Uint64
}

func run(ctx context.Context, o options, out io.Writer) (err error) {
	if err := os.MkdirAll(o.logs, 0o750); err != nil {
		return err
	}
	events, err := os.Create(filepath.Join(o.logs, "events.log"))
	if err != nil {
		return err
	}
	defer events.Close()
	r, err := rig.New("")
	if err != nil {
		return err
	}
	s := &soak{options: o, site: &site{rig: r}, journal: &journal{log: events}, over: make(chan struct{})}
	defer func() {
		logs := withoutTraces(r.Logs(math.MaxInt))
		err = errors.Join(err, os.WriteFile(filepath.Join(o.logs, "programs.log"), []byte(logs), 0o600), r.Close())
		s.close()
	}()
	if r.Bin, err = rig.Build(r.Dir); err != nil {
		return err
	}
	if err := s.setUp(ctx); err != nil {
		return fmt.Errorf("setting up: %w", err)
	}

	fmt.Fprintf(out, "Running for %v with seed %d.\n", o.duration, o.seed)
	meter := s.newMeter()
	s.workers.Go(func() { s.measure(ctx, meter) })
	s.workers.Go(func() { s.sendTraffic(ctx) })
	s.workers.Go(func() { s.churn(ctx) })
	s.workers.Go(func() { s.injectFaults(ctx) })
	for _, w := range s.with(anchored) {
		s.holdThroughout(ctx, w)
	}
	for _, w := range s.with(sleepy) {
		s.workers.Go(func() { s.wakeRepeatedly(ctx, w) })
	}
	s.await(ctx, out)
	close(s.over)
	s.workers.Wait()
	return errors.Join(ctx.Err(), meter.save(o.logs), s.report(out, meter))
}

// await reports progress until the time is up. A short run on a busy machine then
// gets longer for whatever has yet to happen.
func (s *soak) await(ctx context.Context, out io.Writer) {
	began := time.Now()
	for left := s.duration; left > time.Minute && backoff.Sleep(ctx, time.Minute); left = s.duration - time.Since(began) {
		sum := s.journal.judge(&s.ledger).total()
		fmt.Fprintf(out, "%v: %d done, %d failed at a fault, %d wrong\n", time.Since(began).Round(time.Minute), sum.done, sum.excused, sum.wrong)
	}
	backoff.Sleep(ctx, s.duration-time.Since(began))
	for end := time.Now().Add(rig.Timeout); len(s.journal.judge(&s.ledger).missing(expected())) > 0; {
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
	names = append(names, lifelongStream, lifelongWebSocket, fellAsleep, woke, metDrowsy)
	names = append(names, created, changed, userRevoked, agentRevoked, deleted, renamed)
	for _, f := range faults {
		names = append(names, f.name)
	}
	return append(names, cutByFault)
}

// pause waits, and reports whether the run goes on.
func (s *soak) pause(d time.Duration) bool {
	select {
	case <-s.over:
		return false
	case <-time.After(d):
		return true
	}
}

// dice returns the random numbers for one goroutine.
func (s *soak) dice(purpose string) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, s.seed, purpose)))) //nolint:gosec // It must be repeatable.
}

func pick[T any](dice *rand.Rand, from []T) T { return from[dice.IntN(len(from))] }

// about returns between half of d and one and a half times d.
func about(dice *rand.Rand, d time.Duration) time.Duration {
	return time.Duration((0.5 + dice.Float64()) * float64(d))
}
