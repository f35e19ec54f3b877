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
	// Managed says that the runtime runs the workload together with its agent. Sleep then ends the
	// agent too, and the runtime makes Observations. Unit is the runtime's word for what it runs.
	Managed     bool
	Unit        string
	Observation Observation
	// Generation is the RDEAgent's, which starts at 1.
	Generation int64

	// Stoppable says that there is something to stop, and ErasesFiles that stopping it would lose files.
	Stoppable, ErasesFiles bool
	TTL                    time.Duration
	// SleepsWhenIdle says that idleness is a reason to sleep. DryRun takes that reason away without
	// waking anything.
	SleepsWhenIdle, DryRun bool
	Suspended              bool

	// WakeRequested says that someone waits for the workload in this epoch, and SleepRequested that
	// a user has asked for it to sleep.
	WakeRequested, SleepRequested bool
	// Overdue says that the announcement has timed out.
	Overdue bool
}

// Decide returns the workload's next state, which may be the present one.
func Decide(t Target) State {
	s := t.State
	if epoch, lost := t.lostEpoch(); lost {
		return State{Phase: sleep.Asleep, Epoch: epoch, Slept: epoch, Cause: FoundStopped}
	}
	switch {
	case t.Suspended && s.Phase == sleep.Asleep && s.Cause == Suspended:
		return s
	case t.Suspended && (t.Stoppable || s.Phase != sleep.Awake):
		return s.stop(Suspended, "")
	case s.Phase == sleep.Announced:
		return t.afterAnnouncement()
	case s.Phase == sleep.Asleep:
		return t.whileAsleep()
	case t.allReport(Exited):
		return s.stop(Ended, t.Reports[0].Note)
	case t.observed(StoppedElsewhere):
		return s.stop(FoundStopped, "")
	case s.Phase == sleep.Waking:
		if _, up := t.findReport(Active, Due); up {
			s.Phase = sleep.Awake
		}
	case t.SleepRequested && t.Stoppable && t.Connected():
		return s.announce(Requested)
	case t.wouldSleep() && !t.DryRun:
		return s.announce(Idle)
	}
	return s
}

// Connected reports whether the workload has an agent.
func (t Target) Connected() bool { return len(t.Reports) > 0 }

// wouldSleep reports whether an awake workload has been idle for long enough. A workload that takes
// longer than its ttl to start is kept awake by the clients that wait for it.
func (t Target) wouldSleep() bool {
	return t.Stoppable && t.SleepsWhenIdle && !t.WakeRequested && t.State.Overruled != t.Generation && t.allReport(Due)
}

// afterAnnouncement completes the sleep, withdraws the announcement, or goes on waiting.
func (t Target) afterAnnouncement() State {
	s := t.State
	refusal, refused := t.findReport(Active, Due, Exited)
	switch {
	case t.WakeRequested:
		s.Phase, s.Note = sleep.Awake, "a connection arrived"
	case refused:
		s.Phase, s.Note = sleep.Awake, refusal.Note
	case s.Cause == Idle && !t.SleepsWhenIdle:
		s.Phase = sleep.Awake
	case t.allReport(Dormant):
		s.Phase, s.Slept = sleep.Asleep, s.Epoch
	case t.Overdue:
		s.Phase, s.Note = sleep.Awake, NoAnswer
	}
	return s
}

func (t Target) whileAsleep() State {
	s := t.State
	wanted := t.WakeRequested || s.Cause == Suspended || s.Cause == Idle && !t.SleepsWhenIdle
	for _, r := range t.Reports {
		// If an agent that outlasts sleep says that its command runs, someone has restarted the agent.
		wanted = wanted || !t.Managed && (r.State == Active || r.State == Due)
	}
	switch {
	case t.observed(StartedElsewhere):
		return State{Phase: sleep.Waking, Epoch: s.Epoch, Slept: s.Slept, Overruled: t.Generation}
	case t.observed(NeverStopped):
		return State{Phase: sleep.Waking, Epoch: s.Epoch, Overruled: t.Generation} // Without Slept, the agent serves again.
	// The wake waits for Stopped, because a quick stop and start could leave the Dormant agent running.
	case wanted && (!t.Managed || t.observed(Stopped)):
		s.Phase, s.Note = sleep.Waking, ""
	}
	return s
}

func (s State) announce(cause Cause) State {
	return State{Phase: sleep.Announced, Epoch: s.Epoch + 1, Slept: s.Slept, Cause: cause}
}

// stop skips the announcement, for a workload that cannot be used anyway.
func (s State) stop(cause Cause, note string) State {
	return State{Phase: sleep.Asleep, Epoch: s.Epoch + 1, Slept: s.Epoch + 1, Cause: cause, Note: note}
}

// lostEpoch finds a sleep that the agents remember and the store does not.
func (t Target) lostEpoch() (epoch uint64, lost bool) {
	for _, r := range t.Reports {
		if r.State != Dormant {
			return 0, false
		}
		epoch = max(epoch, r.Epoch)
	}
	return epoch, epoch > t.State.Epoch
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
