package services

import (
	"time"

	"github.com/warren-rde/warren/controlplane/sleep"
)

const (
	// agreementTimeout is how long nodes have to agree to an announcement.
	agreementTimeout = 3 * time.Second
	// drainTimeout bounds the wait for old pods to leave their Service, which may
	// also select pods that stay.
	drainTimeout = 2 * time.Second
)

// inputs are all that the next step depends on.
type inputs struct {
	phase sleep.Phase
	// elapsed is how long the phase has lasted, and sinceStop how long ago the leader scaled down.
	elapsed, sinceStop time.Duration

	// running means that the workload has replicas, and marked that it has previousAnnotation. started
	// means that it has had replicas during this phase.
	running, marked, started bool
	// serving means that a ready pod is behind one of its Services.
	serving bool

	// idleLeft is the time until all of its Services have been idle for long enough.
	idleLeft time.Duration
	// wanted means that a node has requested a wake, and agreed that all nodes have acted on the
	// announcement.
	wanted, agreed bool
	// blocked forbids sleep, and keepAwake also ends it.
	blocked, keepAwake bool
	wakeTimeout        time.Duration
}

// An action is done after the step's phase has been stored.
type action int

const (
	nothing action = iota
	scaleDown
	scaleUp
	// unmark removes previousAnnotation from a workload that someone else has started.
	unmark
)

// A step is what to do now.
type step struct {
	phase  sleep.Phase
	action action
	// overdue means that the last phase ran out of time.
	overdue bool
	// after is when to reconcile again if nothing changes, or zero for never.
	after time.Duration
}

// decide returns a workload's next step. It reads no clock and changes nothing.
func decide(s inputs) step {
	if s.running && s.marked {
		return step{phase: s.phase, action: unmark}
	}
	switch s.phase {
	case sleep.Announced:
		switch {
		case s.wanted, s.blocked, s.keepAwake, s.idleLeft > 0, !s.running:
			return step{phase: sleep.Awake}
		case s.agreed:
			return step{phase: sleep.Asleep, action: scaleDown}
		case s.elapsed >= agreementTimeout:
			return step{phase: sleep.Awake, overdue: true}
		}
		return step{phase: s.phase, after: agreementTimeout - s.elapsed}

	case sleep.Asleep:
		if s.wanted || s.running || s.keepAwake && s.marked {
			return step{phase: sleep.Waking}
		}
		return step{phase: s.phase}

	case sleep.Waking:
		switch {
		case !s.running && s.started:
			return step{phase: sleep.Asleep}
		case !s.running && s.serving && s.sinceStop < drainTimeout:
			// Scaling up now could pass off a pod that is about to be ended as a new one.
			return step{phase: s.phase, after: drainTimeout - s.sinceStop}
		case !s.running:
			return step{phase: s.phase, action: scaleUp}
		case s.serving:
			return step{phase: sleep.Awake}
		case s.elapsed >= s.wakeTimeout:
			return step{phase: sleep.Awake, overdue: true}
		}
		return step{phase: s.phase, after: s.wakeTimeout - s.elapsed}
	}

	switch {
	case !s.running:
		return step{phase: sleep.Asleep}
	case s.idleLeft > 0:
		return step{phase: sleep.Awake, after: s.idleLeft}
	case s.blocked, s.keepAwake:
		return step{phase: sleep.Awake}
	}
	return step{phase: sleep.Announced}
}
