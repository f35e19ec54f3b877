package fleet

import (
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/gatewaypb"
)

// Rest is where an RDEAgent is in the cycle of sleep.
type Rest struct {
	sleep.State
	// Asked says that the leader has yet to deal with a user's request, and Shown
	// that the stored status says that it is stopped.
	Asked, Shown bool
	// Stoppable says that it has a pod or a command, and Connected an agent.
	Stoppable, Connected bool
	// Erases says that sleep would lose its files.
	Erases bool
}

// Rest returns the zero Rest for an RDEAgent that is unknown.
func (f *Fleet) Rest(uid types.UID) Rest {
	w := f.byUID[uid]
	if w == nil || w.agent == nil {
		return Rest{}
	}
	reason := w.storedCondition(crds.ConditionReady).Reason
	return Rest{
		State: w.scale.State, Asked: w.ask.Revision != 0, Shown: reason == reasonSleeping || reason == reasonCommandEnded || reason == reasonSuspended,
		Stoppable: f.stoppable(w), Connected: len(w.sessions) > 0, Erases: f.sleepErases(w),
	}
}

// Asleep counts the RDEAgents that are.
func (f *Fleet) Asleep() int { return len(f.asleep) }

func (f *Fleet) setScale(w *workload, c store.ScaleChange) {
	w.scale = c
	setOrDelete(f.asleep, w.uid, c.State.Phase == sleep.Asleep)
	f.reroute(w)
}

// reviewWakes follows the beginning or the end of a gateway's requests.
func (f *Fleet) reviewWakes(gateway *store.Gateway) {
	if gateway == nil {
		return
	}
	for uid := range gateway.Wakes {
		if w := f.byUID[uid]; w != nil {
			f.scaling.review(w)
		}
	}
}

func (w *workload) ttl() time.Duration {
	ttl, _ := w.agent.Spec.IdleTimeout() // An invalid one is zero.
	return ttl
}

func (s *session) exited() bool { return s.Activity != nil && s.Activity.State == sleep.Exited }

// ranked returns w's sessions, the one to use first. An agent whose command has
// ended makes way for one that stands by.
func (w *workload) ranked() []*session {
	if len(w.sessions) < 2 {
		return w.sessions
	}
	var running, exited []*session
	for _, s := range w.sessions {
		if s.exited() {
			exited = append(exited, s)
		} else {
			running = append(running, s)
		}
	}
	return append(running, exited...)
}

// stoppable reports whether sleep has a pod or a command to stop.
func (f *Fleet) stoppable(w *workload) bool {
	lacksCommand := func(s *session) bool { return s.Activity == nil || !s.Activity.Command }
	return f.hasPod(w) || len(w.sessions) > 0 && !slices.ContainsFunc(w.sessions, lacksCommand)
}

// target puts what is stored about w in the scaler's terms.
func (f *Fleet) target(w *workload) sleep.Target {
	t := sleep.Target{
		State: w.scale.State, Disposable: f.hasPod(w), Revision: w.agent.Generation,
		Stoppable: f.stoppable(w), Timed: w.ttl() > 0 && !f.sleepErases(w), DryRun: f.settings.SleepDryRun, Suspended: w.agent.Spec.Suspended,
		Wanted: w.ask.Request == store.WakeRequest, SleepNow: w.ask.Request == store.SleepRequest && !f.sleepErases(w),
	}
	for _, gateway := range f.gateways {
		epoch, asked := gateway.Wakes[w.uid]
		t.Wanted = t.Wanted || asked && epoch == t.State.Epoch
	}
	for _, s := range w.ranked() {
		if s.exited() && len(t.Reports) > 0 && t.Reports[0].Activity != sleep.Exited {
			break // Another agent has taken over.
		}
		report := sleep.Report{Epoch: t.State.Epoch, Note: "an agent that does not know of sleep"}
		if a := s.Activity; a != nil {
			report = sleep.Report{Epoch: a.Epoch, Activity: a.State, Note: a.Note}
		}
		t.Reports = append(t.Reports, report)
	}
	return t
}

var sleepPhases = map[sleep.Phase]gatewaypb.SleepPhase{
	sleep.Announced: gatewaypb.SleepPhase_SLEEP_PHASE_ANNOUNCED,
	sleep.Asleep:    gatewaypb.SleepPhase_SLEEP_PHASE_ASLEEP,
	sleep.Waking:    gatewaypb.SleepPhase_SLEEP_PHASE_WAKING,
}

// What visitors are told for a reason in the Ready condition. Its message may name
// things that are none of their business.
var (
	visitorFailures = map[string]string{ //nolint:gosec // Words about secrets, not secrets.
		"ImagePullFailed": "its image cannot be pulled",
		"CrashLoop":       "its container keeps exiting",
		"MissingSecret":   "a Secret that it needs is missing",
		"ContainerError":  "its container cannot be started",
		"NotOwned":        "another object is in the way of its pod",
		"Rejected":        "Kubernetes refuses its pod",
		"TokenTooShort":   "its agent's token is not accepted",
		"TokenRevoked":    "its agent's token is not accepted",
	}
	visitorProgress = map[string]string{
		"Unschedulable": "no machine has room for it yet",
		"VolumePending": "its volume is not ready yet",
	}
)

// news returns what visitors who wait for w may learn from its stored status.
func (w *workload) news() (failure, progress string) {
	if pod := w.storedCondition(crds.ConditionPodReady); visitorProgress[pod.Reason] != "" {
		return "", visitorProgress[pod.Reason]
	}
	return visitorFailures[w.storedCondition(crds.ConditionReady).Reason], ""
}

// sleepPolicy returns what gateways need to know of w's sleep, or nil.
func (f *Fleet) sleepPolicy(w *workload) *gatewaypb.Sleep {
	state, spec := w.scale.State, &w.agent.Spec
	if !f.hasPod(w) && w.ttl() == 0 && state.Epoch == 0 {
		return nil
	}
	policy := &gatewaypb.Sleep{
		Phase: sleepPhases[state.Phase], Epoch: state.Epoch, Slept: state.Slept, Pod: f.hasPod(w),
		Now:         state.Phase == sleep.Announced && state.Cause == sleep.Requested || state.Phase == sleep.Asleep && state.Cause == sleep.Suspended,
		IdleTimeout: durationpb.New(w.ttl()), WakeTimeout: durationpb.New(f.settings.WakeTimeout),
		QuietBelow: scaled(spec.QuietBelow, 1), BusyAbove: scaled(spec.BusyAbove, 1000),
	}
	switch {
	case state.Phase == sleep.Asleep && state.Cause == sleep.Ended:
		policy.Failure = "its command ended (" + state.Note + ")"
	case state.Phase == sleep.Awake || state.Phase == sleep.Waking:
		policy.Failure, policy.Progress = w.news()
	}
	return policy
}

// scaled returns a quantity in parts of a unit, rounded up and within what JSON
// carries exactly.
func scaled(q *resource.Quantity, parts float64) int64 {
	if q == nil {
		return 0
	}
	return int64(min(math.Ceil(q.AsApproximateFloat64()*parts-1e-9), 1<<53))
}
