package workloads

import (
	"slices"
	"time"

	"github.com/warren-rde/warren/controlplane/sleep"
)

// A Target is all that is known about one workload's sleep.
type Target struct {
	State State
	// Reports has one Report for each agent. With none, the workload is not put to sleep.
	Reports []Report
	// Serving is the Report of the agent that gets the traffic, or nil if it has made none.
	Serving *Report
	// Managed says that the runtime runs the workload together with its agent. A stop then ends the
	// agent too, and the runtime makes Observations. Unit is the runtime's word for what it runs.
	Managed     bool
	Unit        string
	Observation Observation
	// Generation is the RDEAgent's, which starts at 1.
	Generation int64

	// Stoppable says that there is something to stop, and ErasesFiles that stopping it would lose files.
	Stoppable, ErasesFiles bool
	TTL, StopAfter         time.Duration
	// Freeze says that sleep is to pause the processes, and CannotFreeze that it could not.
	Freeze, CannotFreeze bool
	// SleepsWhenIdle says that idleness is a reason to sleep. DryRun takes that reason away without
	// waking anything.
	SleepsWhenIdle, DryRun bool
	Suspended              bool
	// AwaitsSetup says that the workload's setup has yet to begin, so that its agent cannot know of it.
	AwaitsSetup bool

	// WakeRequested says that someone waits for the workload in this epoch, and SleepRequested that
	// a user has asked for it to sleep.
	WakeRequested, SleepRequested bool
	// Overdue says that the announcement has timed out, or the wait for an ended agent to go.
	Overdue bool
}

// Decide returns the workload's next state, which may be the present one.
func Decide(t Target) State {
	s := t.State
	if lost, found := t.lostSleep(); found {
		return lost
	}
	switch {
	case t.Suspended && s.Phase == sleep.Asleep && s.Cause == Suspended:
		return s
	case t.Suspended && (t.Stoppable || s.Phase != sleep.Awake):
		return s.stop(Suspended, "")
	case s.Phase == sleep.Announced:
		return t.afterAnnouncement()
	case s.Frozen():
		return t.whileFrozen()
	case s.Phase == sleep.Asleep:
		return t.whileStopped()
	case t.allReport(Exited):
		return s.stop(Ended, t.Reports[0].Note)
	case t.observed(StoppedElsewhere):
		return s.stop(FoundStopped, "")
	case t.Overdue && t.hasOnlyEndedAgents():
		return s.stop(Stuck, "")
	case s.Phase == sleep.Waking:
		if _, up := t.findReport(Active, Due); up {
			s.Phase = sleep.Awake
		}
	case t.SleepRequested && t.Stoppable && t.Connected():
		return t.announce(Requested)
	case t.wouldSleep() && !t.DryRun:
		return t.announce(Idle)
	}
	return s
}

// Connected reports whether the workload has an agent.
func (t Target) Connected() bool { return len(t.Reports) > 0 }

// hasOnlyEndedAgents reports whether a workload that should run has only agents that take themselves
// for ended. Usually they are about to go. But gateways that lag can give a new agent the order
// that was meant for its predecessor, and then only another stop replaces it.
func (t Target) hasOnlyEndedAgents() bool {
	s := t.State
	return t.Managed && (s.Phase == sleep.Awake || s.Phase == sleep.Waking) && t.Connected() &&
		!slices.ContainsFunc(t.Reports, func(r Report) bool { return r.State != Dormant || r.Epoch > s.Slept })
}

// wouldSleep reports whether an awake workload has been idle for long enough. A workload that takes
// longer than its ttl to start is kept awake by the clients that wait for it.
func (t Target) wouldSleep() bool {
	return t.Stoppable && t.SleepsWhenIdle && !t.WakeRequested && !t.AwaitsSetup && t.State.Overruled != t.Generation && t.allReport(Due)
}

// afterAnnouncement completes the sleep, withdraws the announcement, or goes on waiting.
func (t Target) afterAnnouncement() State {
	s := t.State
	refusal, refused := t.findReport(Active, Due, Exited)
	switch {
	case t.WakeRequested:
		s.Phase, s.Note = sleep.Awake, "a connection arrived"
	case s.needs(t.Reports, NeedsWake):
		s.Phase, s.Note = sleep.Awake, "an open connection was used"
	case refused:
		s.Phase, s.Note = sleep.Awake, refusal.Note
	case s.Cause == Idle && !t.SleepsWhenIdle:
		s.Phase = sleep.Awake
	case t.allReport(Dormant) && s.Freeze:
		s.Phase, s.Froze = sleep.Asleep, s.Epoch
	case t.allReport(Dormant):
		s.Phase, s.Slept = sleep.Asleep, s.Epoch
	case t.Overdue:
		s.Phase, s.Note = sleep.Awake, NoAnswer
	}
	return s
}

// wanted reports whether there is a reason to wake a workload that is asleep.
func (t Target) wanted() bool {
	s := t.State
	// If an agent that outlasts sleep says that it is awake, someone has restarted the agent.
	restarted := (!t.Managed || s.Freeze) && slices.ContainsFunc(t.Reports, func(r Report) bool { return r.State == Active || r.State == Due })
	return restarted || t.WakeRequested || s.needs(t.Reports, NeedsWake) ||
		s.Cause == Suspended || s.Cause == Stuck || s.Cause == Idle && !t.SleepsWhenIdle
}

// whileFrozen need not wait for the runtime before a wake, because the same agent serves again.
func (t Target) whileFrozen() State {
	s := t.State
	switch {
	case t.observed(Stopped):
		return s.stop(FoundStopped, "")
	case t.observed(NeverStopped):
		s.Phase, s.Overruled = sleep.Waking, t.Generation
	case t.wanted():
		s.Phase = sleep.Waking
	case t.Connected() && !slices.ContainsFunc(t.Reports, func(r Report) bool { return r.Epoch != s.Epoch || r.Need != NeedsStop }):
		if note := t.Reports[0].Note; note != "" {
			return s.stop(Ended, note)
		}
		return s.stop(FrozenTooLong, "")
	}
	return s
}

func (t Target) whileStopped() State {
	s := t.State
	switch {
	case t.observed(StartedElsewhere):
		return State{Phase: sleep.Waking, Epoch: s.Epoch, Slept: s.Slept, Overruled: t.Generation}
	case t.observed(NeverStopped):
		return State{Phase: sleep.Waking, Epoch: s.Epoch, Overruled: t.Generation} // Without Slept, the agent serves again.
	// The wake waits for Stopped, because a quick stop and start could leave the Dormant agent running.
	case t.wanted() && (!t.Managed || t.observed(Stopped)):
		s.Phase, s.Note = sleep.Waking, ""
	}
	return s
}

func (t Target) announce(cause Cause) State {
	s := t.State
	return State{Phase: sleep.Announced, Epoch: s.Epoch + 1, Slept: s.Slept, Froze: s.Froze, Freeze: t.Freeze, Cause: cause}
}

// stop skips the announcement, for a workload that cannot be used anyway.
func (s State) stop(cause Cause, note string) State {
	return State{Phase: sleep.Asleep, Epoch: s.Epoch + 1, Slept: s.Epoch + 1, Cause: cause, Note: note}
}

// lostSleep finds a sleep that the agents remember and the store does not.
func (t Target) lostSleep() (_ State, found bool) {
	s := State{Phase: sleep.Asleep, Cause: FoundStopped}
	for _, r := range t.Reports {
		if r.State != Dormant {
			return State{}, false
		}
		s.Epoch, s.Freeze = max(s.Epoch, r.Epoch), s.Freeze || r.Need != ""
	}
	if s.Freeze {
		s.Froze = s.Epoch
	} else {
		s.Slept = s.Epoch
	}
	return s, s.Epoch > t.State.Epoch
}

// allReport reports whether there are agents, and all have this activity in the present epoch.
func (t Target) allReport(activity Activity) bool {
	return t.Connected() && !slices.ContainsFunc(t.Reports, func(r Report) bool { return r.Epoch != t.State.Epoch || r.State != activity })
}

// findReport returns a report of the present epoch with one of these activities.
func (t Target) findReport(activities ...Activity) (Report, bool) {
	for _, r := range t.Reports {
		if r.Epoch == t.State.Epoch && slices.Contains(activities, r.State) {
			return r, true
		}
	}
	return Report{}, false
}

func (t Target) observed(finding Finding) bool {
	return t.Managed && t.Observation == Observation{t.State.Epoch, finding}
}
