package services

import (
	"time"

	"github.com/warren-rde/warren/internal/coordination"
)

const (
	// answerTimeout is how long nodes have to agree to an announcement.
	answerTimeout = 3 * time.Second
	// drainTimeout bounds the wait for old pods to leave their Service, which may
	// also select pods that stay.
	drainTimeout = 2 * time.Second
)

// A situation is all that the next step depends on.
type situation struct {
	phase coordination.Phase
	// elapsed is how long the phase has lasted, and sinceStop how long ago the leader scaled down.
	elapsed, sinceStop time.Duration

	// running means that the workload has replicas, and marked that Warren's record
	// of the previous count is on it. started means that it has had some while waking.
	running, marked, started bool
	// serving means that a ready pod is behind one of its Services.
	serving bool

	// idleLeft is the time until all of its Services have been idle for long enough.
	idleLeft time.Duration
	// wanted means that a node has asked for a wake, and agreed that all nodes have
	// had their say on the announcement.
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
	// unmark removes the record from a workload that someone else has started.
	unmark
)

// A step is what to do now.
type step struct {
	phase  coordination.Phase
	action action
	// overdue means that the last phase ran out of time.
	overdue bool
	// after is when to look again if nothing changes, or zero.
	after time.Duration
}

// decide is the whole of the policy. It reads no clock and changes nothing.
func decide(s situation) step {
	if s.running && s.marked {
		return step{phase: s.phase, action: unmark}
	}
	switch s.phase {
	case coordination.Announced:
		switch {
		case s.wanted, s.blocked, s.keepAwake, s.idleLeft > 0, !s.running:
			return step{phase: coordination.Awake}
		case s.agreed:
			return step{phase: coordination.Asleep, action: scaleDown}
		case s.elapsed >= answerTimeout:
			return step{phase: coordination.Awake, overdue: true}
		}
		return step{phase: s.phase, after: answerTimeout - s.elapsed}

	case coordination.Asleep:
		if s.wanted || s.running || s.keepAwake && s.marked {
			return step{phase: coordination.Waking}
		}
		return step{phase: s.phase}

	case coordination.Waking:
		switch {
		case !s.running && s.started:
			return step{phase: coordination.Asleep}
		case !s.running && s.serving && s.sinceStop < drainTimeout:
			// Scaling up now could pass off a pod that is about to be ended as a new one.
			return step{phase: s.phase, after: drainTimeout - s.sinceStop}
		case !s.running:
			return step{phase: s.phase, action: scaleUp}
		case s.serving:
			return step{phase: coordination.Awake}
		case s.elapsed >= s.wakeTimeout:
			return step{phase: coordination.Awake, overdue: true}
		}
		return step{phase: s.phase, after: s.wakeTimeout - s.elapsed}
	}

	switch {
	case !s.running:
		return step{phase: coordination.Asleep}
	case s.idleLeft > 0:
		return step{phase: coordination.Awake, after: s.idleLeft}
	case s.blocked, s.keepAwake:
		return step{phase: coordination.Awake}
	}
	return step{phase: coordination.Announced}
}
