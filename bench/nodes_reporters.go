//go:build linux

package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/test/rig"
)

const (
	reporterCount = 100
	// updatesPerSecond is for all reporters together.
	updatesPerSecond = 1000
)

func reporterName(i int) string { return fmt.Sprint("node-", i) }

// reporters are nodes without a kernel: each is the part of a daemon that deals with etcd.
type reporters struct {
	members []*coordination.Member
	stop    context.CancelFunc
	running sync.WaitGroup
	// written counts the activity updates that etcd has taken.
	written atomic.Int64

	mu    sync.Mutex
	wakes map[netip.Addr]*wakeTrace
	// lost has the times that one lost touch with etcd.
	lost tally
}

// A wakeTrace follows one wake. Its times may be read once done is closed.
type wakeTrace struct {
	asked, decided, everywhere time.Time
	reached                    map[int]bool
	done                       chan struct{}
}

// startReporters returns once each has the list. Call close even after an error.
func startReporters(etcd *coordinator) (*reporters, error) {
	ctx, stop := context.WithCancel(context.Background())
	all := &reporters{stop: stop, wakes: map[netip.Addr]*wakeTrace{}}
	for i := range reporterCount {
		client, err := etcd.Client()
		if err != nil {
			return all, err
		}
		listed := make(chan struct{})
		markListed := sync.OnceFunc(func() { close(listed) })
		member := coordination.NewMember(coordination.MemberConfig{
			Client: client, Node: reporterName(i), Logger: slog.Default(),
			Deliver: func(_ context.Context, batch coordination.Batch, agree func()) {
				if all.receive(i, batch); batch.Ends {
					agree()
					markListed()
				}
			},
			Pushed: func(kind coordination.Kind, count int) {
				if kind == coordination.Activity {
					all.written.Add(int64(count))
				}
			},
			Connected: func(err error) {
				all.mu.Lock()
				defer all.mu.Unlock()
				all.lost.note(err)
			},
		})
		all.members = append(all.members, member)
		all.running.Go(func() {
			defer client.Close()
			member.Run(ctx)
		})
		select {
		case <-listed:
		case <-time.After(rig.Timeout):
			return all, fmt.Errorf("%s has not got the service list", reporterName(i))
		}
	}
	return all, nil
}

func (all *reporters) close() {
	all.stop()
	all.running.Wait()
}

func (all *reporters) receive(reporter int, batch coordination.Batch) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, change := range batch.Changes {
		trace := all.wakes[change.IP]
		if trace == nil || change.Service == nil || change.Service.Phase != sleep.Waking {
			continue
		}
		if len(trace.reached) == 0 {
			trace.decided = change.Service.LastUpdated
		}
		if trace.reached[reporter] = true; len(trace.reached) == reporterCount {
			trace.everywhere = time.Now()
			delete(all.wakes, change.IP)
			close(trace.done)
		}
	}
}

// takeLosses returns those since it was last called.
func (all *reporters) takeLosses() (lost tally) {
	all.mu.Lock()
	defer all.mu.Unlock()
	lost, all.lost = all.lost, tally{}
	return lost
}

// wake has one reporter ask, and returns once all have the leader's answer.
func (all *reporters) wake(s service) (*wakeTrace, error) {
	trace := &wakeTrace{asked: time.Now(), reached: map[int]bool{}, done: make(chan struct{})}
	all.mu.Lock()
	all.wakes[s.frontend().Addr()] = trace
	all.mu.Unlock()
	all.members[int(s)%reporterCount].Wake(s.frontend().Addr(), trace.asked)
	select {
	case <-trace.done:
		return trace, nil
	case <-time.After(stall):
		all.mu.Lock()
		defer all.mu.Unlock()
		return nil, fmt.Errorf("after %v, %d of %d reporters know that %s is waking", stall, len(trace.reached), reporterCount, s.name())
	}
}

// report has each send a batch once a second, as a daemon does, until ctx ends.
// No report is marked as steady, which would let etcd leave it out.
func (all *reporters) report(ctx context.Context, next func() service) {
	pace(ctx, time.Second/reporterCount, func(turn int) bool {
		member := all.members[turn%reporterCount]
		for range updatesPerSecond / reporterCount {
			member.Report(next().frontend().Addr(), time.Now(), false)
		}
		member.Flush()
		return true
	})
}

// pace calls do until that returns false or ctx ends. Unlike a ticker, it makes up
// for turns that were missed, so that a slow machine gets no lighter a load.
func pace(ctx context.Context, interval time.Duration, do func(turn int) bool) {
	for turn, began := 0, time.Now(); ctx.Err() == nil && do(turn); turn++ {
		time.Sleep(time.Until(began.Add(time.Duration(turn+1) * interval)))
	}
}
