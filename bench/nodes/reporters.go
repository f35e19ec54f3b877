//go:build linux

package nodes

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/test/must"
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
	// written counts the activity updates that etcd has taken.
	written atomic.Int64

	mu    sync.Mutex
	wakes map[netip.Addr]*wakeTrace
	// disconnections has the result of each attempt to reach etcd, which is nil for a success.
	disconnections []error
}

// A wakeTrace follows one wake. Its times may be read once done is closed.
type wakeTrace struct {
	requested, decided, everywhere time.Time
	reached                        map[int]bool
	done                           chan struct{}
}

// startReporters returns once each has the list.
func startReporters(t *harness.Trial, etcd *rig.EtcdMember) *reporters {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	t.Cleanup(stop)
	all := &reporters{wakes: map[netip.Addr]*wakeTrace{}}
	for i := range reporterCount {
		client := must.Get(etcd.Client())(t)
		listed := make(chan struct{})
		markListed := sync.OnceFunc(func() { close(listed) })
		member := coordination.NewMember(coordination.MemberConfig{
			Client: client, Node: reporterName(i), Logger: slog.Default(),
			Deliver: func(_ context.Context, batch coordination.Batch, agree func()) {
				all.receive(i, batch)
				if batch.Ends {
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
				all.disconnections = append(all.disconnections, err)
			},
		})
		all.members = append(all.members, member)
		running.Go(func() {
			defer client.Close()
			member.Run(ctx)
		})
		select {
		case <-listed:
		case <-time.After(rig.Timeout):
			t.Fatalf("%s has not got the service list", reporterName(i))
		}
	}
	return all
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
		trace.reached[reporter] = true
		if len(trace.reached) == reporterCount {
			trace.everywhere = time.Now()
			delete(all.wakes, change.IP)
			close(trace.done)
		}
	}
}

// takeDisconnections returns those since it was last called.
func (all *reporters) takeDisconnections() (errs []error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	errs, all.disconnections = all.disconnections, nil
	return errs
}

// wake has one reporter request a wake, and returns once all have the leader's answer.
func (all *reporters) wake(s harness.Service) (*wakeTrace, error) {
	trace := &wakeTrace{requested: time.Now(), reached: map[int]bool{}, done: make(chan struct{})}
	all.mu.Lock()
	all.wakes[s.Frontend().Addr()] = trace
	all.mu.Unlock()
	all.members[int(s)%reporterCount].Wake(s.Frontend().Addr(), trace.requested)
	select {
	case <-trace.done:
		return trace, nil
	case <-time.After(load.StallTimeout):
		all.mu.Lock()
		defer all.mu.Unlock()
		return nil, fmt.Errorf("after %v, %d of %d reporters know that %s is waking", load.StallTimeout, len(trace.reached), reporterCount, s.Name())
	}
}

// report has each reporter send a batch once a second, as a daemon does, until ctx ends.
// No report is marked as steady, which would let etcd leave it out.
func (all *reporters) report(ctx context.Context, nth func(int) harness.Service) {
	const batch = updatesPerSecond / reporterCount
	for n := range ticks(ctx, time.Second/reporterCount) {
		member := all.members[n%reporterCount]
		for i := range batch {
			member.Report(nth(n*batch+i).Frontend().Addr(), time.Now(), false)
		}
		member.Flush()
	}
}
