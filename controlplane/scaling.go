package controlplane

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/runtime/kube"
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/store"
)

// scalingTick is how often announcements are checked for their age.
const scalingTick = time.Second

// A scaling is the leader's work on sleep and wake during one term. It has a loop
// of its own, so that no wake waits for statuses to be written.
type scaling struct {
	*Server
	plan *fleet.Scaling
	// rescaled tells the running operator that an RDEAgent's order has changed.
	rescaled atomic.Pointer[func(types.NamespacedName)]
	woken    map[types.UID]time.Time
}

// connect lets the operator carry out the decisions.
func (s *scaling) connect(config *kube.Config) {
	config.Order = func(uid types.UID) sleep.Order {
		s.view.mu.Lock()
		defer s.view.mu.Unlock()
		return s.view.fleet.Rest(uid).Order()
	}
	config.Observe = func(uid types.UID, observation sleep.Observation) {
		s.view.change(func(*fleet.Fleet) { s.plan.Observe(uid, observation) })
	}
	config.OnOrder = func(changed func(types.NamespacedName)) { s.rescaled.Store(&changed) }
}

// run returns only with an error, which ends the term.
func (s *scaling) run(ctx context.Context, term election.Term) error {
	defer s.metrics.asleep.Set(0)
	asleep, counted := 0, time.Now()
	for {
		idle, cancel := context.WithTimeout(ctx, scalingTick)
		_ = s.view.await(idle, func() bool { return !s.plan.Idle() }) // A timeout is a tick.
		cancel()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		s.metrics.asleepSeconds.Add(float64(asleep) * time.Since(counted).Seconds())
		s.view.mu.Lock()
		decisions, spared := s.plan.Next(time.Now())
		asleep, counted = s.view.fleet.Asleep(), time.Now()
		s.view.mu.Unlock()
		s.metrics.asleep.Set(float64(asleep))

		for _, name := range spared {
			s.metrics.transitions.WithLabelValues("spared").Inc()
			s.logger.Info("dry run: the workload would sleep now", "rdeagent", name.String())
		}
		if err := s.carryOut(ctx, term, decisions); err != nil {
			return err
		}
	}
}

// carryOut returns once the view has the decisions that were stored.
func (s *scaling) carryOut(ctx context.Context, term election.Term, decisions []fleet.Decision) error {
	writes, byUID := make([]store.ScaleWrite, len(decisions)), map[types.UID]fleet.Decision{}
	for i, d := range decisions {
		writes[i], byUID[d.UID] = d.ScaleWrite, d
	}
	stored, revision, err := s.live.WriteScale(ctx, term.Fence(), writes)
	if err != nil || len(stored) == 0 {
		return err
	}
	if err := s.live.AwaitLeaderWrite(ctx, revision); err != nil {
		return err
	}
	for _, write := range stored {
		d := byUID[write.UID]
		if d.State == nil {
			delete(s.woken, d.UID)
			continue
		}
		if tell := s.rescaled.Load(); tell != nil && d.State.Order() != d.From.Order() {
			(*tell)(d.Name)
		}
		s.record(ctx, d)
	}
	return nil
}

// record logs and counts a step.
func (s *scaling) record(ctx context.Context, d fleet.Decision) {
	to, level := *d.State, slog.LevelInfo
	var step, message string
	switch {
	case to.Phase == d.From.Phase:
		return
	case to.Phase == sleep.Announced:
		step, message, level = "announced", "asking the workload to sleep", slog.LevelDebug
	case to.Phase == sleep.Asleep && to.Cause == sleep.Ended:
		step, message, level = "ended", "the workload's command has ended", slog.LevelWarn
	case to.Phase == sleep.Asleep:
		step, message = "asleep", "the workload is asleep"
	case to.Phase == sleep.Waking:
		step, message = "waking", "waking the workload"
		s.woken[d.UID] = time.Now()
	case d.From.Phase == sleep.Announced:
		step, message = "cancelled", "the workload stays awake"
	default:
		step, message = "awake", "the workload is awake"
		if began, seen := s.woken[d.UID]; seen {
			s.metrics.wakeSeconds.Observe(time.Since(began).Seconds())
		}
	}
	if to.Phase != sleep.Waking {
		delete(s.woken, d.UID)
	}
	attrs := []any{"rdeagent", d.Name.String(), "epoch", to.Epoch}
	if to.Phase == sleep.Asleep {
		attrs = append(attrs, "cause", to.Cause)
	}
	if to.Note != "" {
		attrs = append(attrs, "note", to.Note)
	}
	s.metrics.transitions.WithLabelValues(step).Inc()
	s.logger.Log(ctx, level, message, attrs...)
}
