package controlplane

import (
	"context"
	"sync"
	"time"

	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/backoff"
)

// A term is this replica's work during one period as the leader: all that needs a single writer.
type term struct {
	*Server
	election.Term
	// namespaces are those in which workloads run, with none for all.
	namespaces   []string
	planner      *fleet.Planner
	sleepPlanner *workloads.Planner
	running      sync.WaitGroup
}

// lead serves one term. After any error it resigns, because the next term
// starts by making sure of what is stored.
func (s *Server) lead(ctx context.Context, elected election.Term) {
	s.metrics.terms.Inc()
	s.metrics.leading.Set(1)
	defer s.metrics.leading.Set(0)
	s.logger.Info("Became leader")

	err := (&term{Server: s, Term: elected}).run(ctx)
	if ctx.Err() != nil {
		s.logger.Info("no longer the leader")
		return
	}
	s.metrics.failures.Inc()
	s.logger.Warn("resigning as leader", "error", err)
	backoff.Sleep(ctx, s.backend.resignPause)
}

// run plans only from a view that has all earlier writes, its own and its
// predecessors', and so needs no record of what is pending.
func (t *term) run(ctx context.Context) (err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer t.running.Wait()
	defer stop(nil)

	// This comes first, so that the view has caught up with every namespace that the term acts in.
	if t.namespaces, err = t.backend.namespaces(ctx); err != nil {
		return err
	}
	writer, err := t.store.NewStatusWriter(ctx, t.Fence())
	if err != nil {
		return err
	}
	t.view.change(func(f *fleet.Fleet) { t.planner, t.sleepPlanner = f.StartPlanning(t.config.PortFree), f.StartScaling() })
	defer t.view.change(func(f *fleet.Fleet) {
		f.StopPlanning()
		f.StopScaling()
	})
	t.running.Go(func() { stop(t.scaler.Lead(ctx, t.Fence(), t.sleepPlanner)) })
	t.running.Go(func() { t.newHistories().run(ctx, t.Fence()) })
	t.running.Go(func() { stop(t.backend.lead(ctx, t)) })
	t.driveRuntime(ctx)
	// Pruning needs no fence: what it deletes is of no use to any leader.
	t.repeat(ctx, upkeepInterval, "cannot prune expired revocations", t.authority.PruneRevocations)

	for {
		writes := t.nextStatuses(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		refused, err := writer.Write(ctx, writes)
		if err != nil {
			return err
		}
		t.view.change(func(*fleet.Fleet) { t.planner.Refused(refused) })
	}
}

// nextStatuses waits for something to review, and returns one batch.
func (t *term) nextStatuses(ctx context.Context) []store.StatusWrite {
	ctx, cancel := context.WithTimeout(ctx, fleet.PortRetryInterval)
	defer cancel()
	_ = t.view.await(ctx, func(*fleet.Fleet) bool { return !t.planner.Idle() }) // A timeout is the time to retry ports.
	return read(t.view, func(*fleet.Fleet) []store.StatusWrite { return t.planner.Next(time.Now()) })
}

// repeat runs a task in the background now, and again after each pause, until ctx ends.
func (t *term) repeat(ctx context.Context, pause time.Duration, failure string, task func(context.Context) error) {
	t.running.Go(func() {
		for ; ctx.Err() == nil; backoff.Sleep(ctx, pause) {
			if err := task(ctx); err != nil && ctx.Err() == nil {
				t.metrics.failures.Inc()
				t.logger.Warn(failure, "error", err)
			}
		}
	})
}
