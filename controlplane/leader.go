package controlplane

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/controlplane/identity"
	"github.com/warren-rde/warren/controlplane/internal/fleet"
	"github.com/warren-rde/warren/controlplane/internal/store"
	"github.com/warren-rde/warren/internal/election"
)

const (
	// maxMirrorLag is how long a leader waits to see its own write. One that is
	// blind for longer makes way for a replica that is not.
	maxMirrorLag = 10 * time.Second
)

// A leader does the work that needs a single writer.
type leader struct {
	store     *store.Store
	authority *identity.Authority
	view      *view
	portFree  func(uint16) bool
	leading   prometheus.Gauge
	logger    *slog.Logger
}

// lead serves one term. After any error it resigns, because the next term
// starts by making sure of what is stored.
func (l *leader) lead(ctx context.Context, term election.Term) {
	l.leading.Set(1)
	defer l.leading.Set(0)
	l.logger.Info("elected leader")

	pruning, stopPruning := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stopPruning()
	running.Go(func() { l.prune(pruning) })

	err := l.writeStatus(ctx, term)
	if ctx.Err() != nil {
		l.logger.Info("no longer the leader")
		return
	}
	l.logger.Warn("resigning as leader after failing to write status", "error", err)
	pause(ctx, retryDelay)
}

// writeStatus plans only from a view that has all earlier writes, its own and
// its predecessors', and so needs no record of what is pending.
func (l *leader) writeStatus(ctx context.Context, term election.Term) error {
	writer, err := l.store.NewStatusWriter(ctx, term.Fence())
	if err != nil {
		return err
	}
	v := l.view
	v.mu.Lock()
	planner := v.fleet.StartPlanning(l.portFree)
	v.mu.Unlock()
	defer func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.fleet.StopPlanning()
	}()

	for {
		lag, cancel := context.WithTimeout(ctx, maxMirrorLag)
		err := v.await(lag, func() bool { return v.revision >= writer.Revision() })
		cancel()
		if err != nil {
			return err
		}
		writes, err := l.plan(ctx, planner)
		if err != nil {
			return err
		}
		if err := writer.Write(ctx, writes); err != nil {
			return err
		}
	}
}

// plan waits for something to review, and returns one batch.
func (l *leader) plan(ctx context.Context, planner *fleet.Planner) ([]store.StatusWrite, error) {
	idle, cancel := context.WithTimeout(ctx, fleet.PortRetryInterval)
	defer cancel()
	_ = l.view.await(idle, func() bool { return !planner.Idle() }) // A timeout is the time to retry ports.

	l.view.mu.Lock()
	defer l.view.mu.Unlock()
	return planner.Next(time.Now()), ctx.Err()
}

// prune needs no fence: an expired revocation is of no use to any leader.
func (l *leader) prune(ctx context.Context) {
	for live := true; live; live = pause(ctx, upkeepInterval) {
		if err := l.authority.PruneRevocations(ctx); err != nil && ctx.Err() == nil {
			l.logger.Warn("cannot prune expired revocations", "error", err)
		}
	}
}
