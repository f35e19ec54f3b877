package fleet

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/store"
)

// AnnouncementTimeout is how long agents have to agree to sleep.
const AnnouncementTimeout = 5 * time.Second

// Scaling asks package scaler about each RDEAgent whose facts have changed. Like a
// Planner it remembers no decision: the Fleet must have seen a batch's outcome
// before the next is made.
type Scaling struct {
	fleet *Fleet
	stale queue[*workload]
	// announced has when this leader first saw each standing announcement.
	announced    map[*workload]announcement
	observations map[types.UID]sleep.Observation
	// spared has those that a dry run has been said to spare.
	spared map[*workload]bool
}

type announcement struct {
	epoch uint64
	seen  time.Time
}

// A Decision is a write, with what is needed to tell people about it.
type Decision struct {
	store.ScaleWrite
	// Name is empty for an RDEAgent that is gone.
	Name types.NamespacedName
	From sleep.State
}

// StartScaling returns a Scaling that begins by reviewing every RDEAgent.
func (f *Fleet) StartScaling() *Scaling {
	f.scaling = &Scaling{
		fleet: f, announced: map[*workload]announcement{},
		observations: map[types.UID]sleep.Observation{}, spared: map[*workload]bool{},
	}
	f.scaling.review(slices.Collect(maps.Values(f.byUID))...)
	return f.scaling
}

// StopScaling abandons the Scaling.
func (f *Fleet) StopScaling() { f.scaling = nil }

func (s *Scaling) review(workloads ...*workload) {
	if s != nil {
		for _, w := range workloads {
			s.stale.push(w)
		}
	}
}

// Observe takes what the operator has found of an RDEAgent's pod.
func (s *Scaling) Observe(uid types.UID, observation sleep.Observation) {
	if observation.Finding == sleep.Nothing {
		observation = sleep.Observation{}
	}
	if w := s.fleet.byUID[uid]; s.observations[uid] != observation {
		setOrDelete(s.observations, uid, observation)
		if w != nil {
			s.review(w)
		}
	}
}

// Idle reports whether there is nothing to review.
func (s *Scaling) Idle() bool { return s.stale.empty() }

// Next reviews a batch of RDEAgents. It also returns those that have just become
// idle enough to sleep in a dry run.
func (s *Scaling) Next(now time.Time) (decisions []Decision, spared []types.NamespacedName) {
	for w, a := range s.announced {
		if now.Sub(a.seen) > AnnouncementTimeout {
			s.review(w)
		}
	}
	for len(decisions) < store.ScaleBatch && !s.Idle() {
		w := s.stale.pop()
		d := Decision{ScaleWrite: store.ScaleWrite{UID: w.uid, Revision: w.scale.Revision}, From: w.scale.State}
		if w.agent == nil {
			delete(s.announced, w)
			delete(s.spared, w)
			delete(s.observations, w.uid)
			if d.Answered = w.ask.Revision; d.Revision != 0 || d.Answered != 0 {
				decisions = append(decisions, d)
			}
			continue
		}
		d.Name = types.NamespacedName{Namespace: w.agent.Namespace, Name: w.agent.Name}
		target := s.fleet.target(w)
		target.Observation, target.Overdue = s.observations[w.uid], s.overdue(w, now)
		next := sleep.Decide(target)
		// A wish to wake stands until it can be granted.
		if w.ask.Request != store.WakeRequest || next.Phase != sleep.Asleep || target.Suspended {
			d.Answered = w.ask.Revision
		}
		if d.State = &next; next != d.From || d.Answered != 0 {
			decisions = append(decisions, d)
		}

		spare := target.DryRun && next.Phase == sleep.Awake && target.WouldSleep()
		if spare && !s.spared[w] {
			spared = append(spared, d.Name)
		}
		setOrDelete(s.spared, w, spare)
	}
	return decisions, spared
}

func (s *Scaling) overdue(w *workload, now time.Time) bool {
	state := w.scale.State
	if state.Phase != sleep.Announced {
		delete(s.announced, w)
		return false
	}
	if s.announced[w].epoch != state.Epoch {
		s.announced[w] = announcement{state.Epoch, now}
	}
	return now.Sub(s.announced[w].seen) > AnnouncementTimeout
}
