package scaler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
)

const (
	// requestTimeout leaves time for an election and an announcement.
	requestTimeout = 3 * workloads.AnnouncementTimeout
	// settleTimeout bounds a wait that only makes an answer more accurate.
	settleTimeout = 2 * time.Second
	// suspensionTimeout is also how long an agent that does not answer can put off an offboarding.
	suspensionTimeout = 10 * time.Second
)

// A Conflict says why a workload cannot do what a user has requested.
type Conflict string

func (c Conflict) Error() string { return string(c) }

// Wake returns once the workload is waking or awake, or fails with a Conflict.
func (s *Scaler) Wake(ctx context.Context, agent *crds.RDEAgent) error {
	r, _ := s.await(ctx, agent, settleTimeout, func(workloads.Record) bool { return true })
	if !r.Stoppable && !r.Connected() {
		return Conflict("its agent is not connected, and only that could start it")
	}
	r, err := s.request(ctx, agent, store.WakeRequest, func(r workloads.Record) bool { return !r.ShownStopped || r.State.CommandEnded() })
	if err == nil && r.State.CommandEnded() {
		return Conflict(fmt.Sprintf("its command ended (%s)", r.State.Note))
	}
	return err
}

// Sleep returns once the workload is asleep, or fails with a Conflict.
func (s *Scaler) Sleep(ctx context.Context, agent *crds.RDEAgent) error {
	// A client can be served a moment before the leader has stored the end of the wake.
	before, _ := s.await(ctx, agent, settleTimeout, func(r workloads.Record) bool { return r.State.Phase != sleep.Waking })
	switch {
	case before.State.Phase == sleep.Asleep:
		return nil
	case before.ErasesFiles:
		return Conflict("that would erase its files, as its " + before.Unit + " has no persistent volume; add spec.storage, or set spec.ephemeral: true")
	case !before.Connected():
		return Conflict("its agent is not connected, so nobody can tell whether it is in use")
	case !before.Stoppable:
		return Conflict("it has neither a pod nor a supervised command; start its agent as: warren-agent ... -- COMMAND")
	case before.CannotFreeze:
		return Conflict(before.WhyNotFreeze())
	case before.State.Phase == sleep.Waking:
		return Conflict("it is waking")
	}
	after, err := s.request(ctx, agent, store.SleepRequest, func(r workloads.Record) bool { return r.State.Phase != sleep.Announced })
	switch {
	case err != nil:
		return err
	case after.State.LastSleep() > before.State.LastSleep(): // The workload has slept, even if it has been woken since.
	case after.State.Note == workloads.NoAnswer, !after.Connected():
		return Conflict(workloads.NoAnswer + ", so nobody can tell whether it is in use")
	default:
		return Conflict(fmt.Sprintf(`it is in use (%s); "warren stop" stops it all the same`, cmp.Or(after.State.Note, "connections")))
	}
	// This wait keeps the status from contradicting the answer.
	_, _ = s.await(ctx, agent, settleTimeout, func(r workloads.Record) bool { return r.ShownStopped || r.State.Phase != sleep.Asleep })
	return nil
}

// AwaitSuspension gives the agents of suspended workloads up to suspensionTimeout to take the order to stop.
func (s *Scaler) AwaitSuspension(ctx context.Context, agents []*crds.RDEAgent) {
	ctx, cancel := context.WithTimeout(ctx, suspensionTimeout)
	defer cancel()
	for _, agent := range agents {
		_, _ = s.await(ctx, agent, suspensionTimeout, func(r workloads.Record) bool {
			unaware := func(report workloads.Report) bool {
				return report.Command && (r.State.Cause != workloads.Suspended || report.Epoch < r.State.Epoch)
			}
			return r.Managed || !slices.ContainsFunc(r.Reports, unaware)
		})
	}
}

// request stores a request, and returns once the leader has dealt with it and done is true.
func (s *Scaler) request(ctx context.Context, agent *crds.RDEAgent, request store.PowerRequest, done func(workloads.Record) bool) (r workloads.Record, err error) {
	revision, err := s.Store.RequestPower(ctx, agent.UID, request)
	if err != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := s.Store.AwaitDelivery(ctx, revision); err != nil {
		return r, err
	}
	return s.await(ctx, agent, requestTimeout, func(r workloads.Record) bool { return r.RequestRevision == 0 && done(r) })
}

// await waits until done is true. It returns the last Record that it saw, even with an error.
func (s *Scaler) await(ctx context.Context, agent *crds.RDEAgent, timeout time.Duration, done func(workloads.Record) bool) (r workloads.Record, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = s.Await(ctx, func(f *fleet.Fleet) bool {
		r = f.Sleep(agent.UID)
		return done(r)
	})
	return r, err
}
