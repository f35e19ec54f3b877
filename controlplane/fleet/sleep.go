package fleet

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
)

// StartScaling returns a planner of sleep that begins by reviewing every RDEAgent.
func (f *Fleet) StartScaling() *workloads.Planner {
	f.scaling = workloads.NewPlanner(f.Sleep)
	for uid := range f.byUID {
		f.scaling.Review(uid)
	}
	return f.scaling
}

// StopScaling abandons the planner of sleep.
func (f *Fleet) StopScaling() { f.scaling = nil }

// Asleep counts the RDEAgents that are asleep.
func (f *Fleet) Asleep() int { return len(f.asleep) }

// Sleep returns what is stored about an RDEAgent's sleep.
func (f *Fleet) Sleep(uid types.UID) (r workloads.Record) {
	w := f.byUID[uid]
	if w == nil {
		return r
	}
	r.Revision, r.RequestRevision, r.UserWakes = w.scale.Revision, w.request.Revision, w.request.Request == store.WakeRequest
	if w.agent != nil {
		reason := w.storedCondition(crds.ConditionReady).Reason
		r.Name, r.Target = w.name(), f.sleepTarget(w)
		r.ShownStopped = slices.Contains([]string{workloads.ReasonSleeping, workloads.ReasonFrozen, workloads.ReasonCommandEnded, reasonSuspended}, reason)
	}
	return r
}

func (f *Fleet) sleepTarget(w *workload) workloads.Target {
	ttl, freeze := w.ttl(), w.freezes()
	stopAfter, _ := w.agent.Spec.FrozenTimeout() // An invalid stopAfter counts as never.
	cannotFreeze := freeze && slices.ContainsFunc(w.sessions, func(s *session) bool {
		return s.Activity == nil || !s.Activity.CanFreeze || !s.Activity.Command && !w.traits.Freezes
	})
	blocked := w.traits.ErasesFiles || cannotFreeze
	t := workloads.Target{
		State: w.scale.State, Managed: w.traits.Managed, Unit: w.traits.Unit, Generation: w.agent.Generation,
		Stoppable: w.stoppable(), ErasesFiles: w.traits.ErasesFiles, TTL: ttl, SleepsWhenIdle: ttl > 0 && !blocked,
		Freeze: freeze, CannotFreeze: cannotFreeze, StopAfter: stopAfter,
		DryRun: f.settings.SleepDryRun, Suspended: w.agent.Spec.Suspended,
		WakeRequested: w.request.Request == store.WakeRequest, SleepRequested: w.request.Request == store.SleepRequest && !blocked,
	}
	if w.traits.Managed && w.agent.Spec.Setup != nil && w.status.Phase != crds.PhaseFailed {
		t.AwaitsSetup = slices.ContainsFunc(w.sessions, func(s *session) bool { return s.Setup == nil })
	}
	for _, gateway := range f.gateways {
		epoch, requested := gateway.Wakes[w.uid]
		t.WakeRequested = t.WakeRequested || requested && epoch == t.State.Epoch
	}
	for i, s := range w.sessionsByPreference() {
		if i == 0 {
			t.Serving = s.Activity
		} else if s.exited() && t.Reports[0].State != workloads.Exited {
			break // Another agent has taken over.
		}
		t.Reports = append(t.Reports, ptr.Deref(s.Activity, workloads.Report{Epoch: t.State.Epoch, Note: "an agent that does not know of sleep"}))
	}
	return t
}

func (f *Fleet) setScale(w *workload, c store.ScaleChange) {
	w.scale = c
	setOrDelete(f.asleep, w.uid, c.State.Phase == sleep.Asleep)
	f.reroute(w)
}

// order returns what the runtime is to do with w.
func (w *workload) order() workloads.Order {
	var reports []workloads.Report
	for _, s := range w.sessions {
		if w.scale.State.Frozen() && s.Activity != nil {
			reports = append(reports, *s.Activity)
		}
	}
	return w.scale.State.Order(reports...)
}

// freezes reports whether sleep is to pause w's processes.
func (w *workload) freezes() bool {
	mode := w.agent.Spec.SleepMode
	return mode == crds.SleepFreeze || mode == "" && w.traits.Freezes
}

// reviewWakes queues a decision for each workload whose wake a gateway requests.
func (f *Fleet) reviewWakes(gateway *store.Gateway) {
	if gateway != nil {
		for uid := range gateway.Wakes {
			f.scaling.Review(uid)
		}
	}
}

func (w *workload) ttl() time.Duration {
	ttl, _ := w.agent.Spec.IdleTimeout() // An invalid ttl counts as none.
	return ttl
}

func (s *session) exited() bool { return s.Activity != nil && s.Activity.State == workloads.Exited }

// sessionsByPreference returns w's sessions, starting with the one that gets the traffic. An agent
// whose command has ended makes way for one that stands by.
func (w *workload) sessionsByPreference() []*session {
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

// stoppable reports whether the runtime or every agent has something that sleep can stop.
func (w *workload) stoppable() bool {
	lacksCommand := func(s *session) bool { return s.Activity == nil || !s.Activity.Command }
	return w.traits.Managed || len(w.sessions) > 0 && !slices.ContainsFunc(w.sessions, lacksCommand)
}
