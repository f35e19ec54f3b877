package sleep

import "slices"

// A Cause is why a target left Awake.
type Cause string

// The causes. Their values are stored.
const (
	Idle      Cause = "idle"
	Requested Cause = "requested"
	Suspended Cause = "suspended"
	// Ended means that the workload stopped by itself, and Found that it was found
	// stopped: by someone else, or before the state was lost.
	Ended Cause = "ended"
	Found Cause = "found"
)

// State is all that is stored about a target. The zero State is awake.
type State struct {
	Phase Phase `json:"phase,omitempty"`
	// Epoch rises each time that the target leaves Awake or fails to wake, which
	// outdates every report and wake request.
	Epoch uint64 `json:"epoch,omitempty"`
	// Slept is the last epoch that reached Asleep. A disposable reporter that turned
	// Dormant by then is being ended, and never admits traffic again.
	Slept uint64 `json:"slept,omitempty"`
	Cause Cause  `json:"cause,omitempty"`
	// Note says how the workload ended, or why an announcement was taken back.
	Note string `json:"note,omitempty"`
	// Overruled is the Revision at which someone else last started the target. It
	// does not sleep by itself again until that changes, or it has been put to sleep.
	Overruled int64 `json:"overruled,omitempty"`
}

// NoAnswer is the Note of an announcement that was overdue.
const NoAnswer = "its agent did not answer"

// Activity is what a reporter says.
type Activity string

// The activities. Their values are stored.
const (
	// Active means in use, or idle for less than the target's idle time.
	Active  Activity = ""
	Due     Activity = "due"
	Dormant Activity = "dormant"
	Exited  Activity = "exited"
)

// A Report comes from one of those that can admit traffic to a target.
type Report struct {
	// Epoch is the last one that the reporter has acted on.
	Epoch    uint64
	Activity Activity
	// Note says why it is Active, or how it Exited.
	Note string
}

// An Observation is what whoever stops and starts a target has found.
type Observation struct {
	// Epoch is that of the Order in force when it was made.
	Epoch   uint64
	Finding Finding
}

// A Finding compares a target's replicas with its Order.
type Finding int

// The findings.
const (
	// Nothing is worth telling.
	Nothing Finding = iota
	// Down means that the order to sleep has taken effect: every replica is gone or
	// on its way out.
	Down
	// Raised means that someone else has started a target that was put to sleep.
	Raised
	// Survived is Raised with the replica that turned Dormant perhaps still there. It
	// is also what becomes of a stop that was refused.
	Survived
	// Lowered means that a target that should be awake was found stopped.
	Lowered
)

// An Order is what a State means to whoever stops and starts the target.
type Order struct {
	Asleep bool
	Epoch  uint64
}

// Order returns what s asks for.
func (s State) Order() Order { return Order{Asleep: s.Phase == Asleep, Epoch: s.Epoch} }

// A Target is all that a decision depends on.
type Target struct {
	State State
	// Reports has one for each reporter. With none, nothing is put to sleep.
	Reports []Report
	// Disposable says that sleep ends the reporters too, as it does a pod's, and
	// that there are Observations.
	Disposable  bool
	Observation Observation
	// Revision counts changes of the target's settings, from 1.
	Revision int64

	// Stoppable says that there is something to stop, and Timed that idleness is a
	// reason to. DryRun takes that reason away without waking anything.
	Stoppable, Timed, DryRun bool
	Suspended                bool

	// Wanted says that someone waits for the target in this epoch, and SleepNow
	// that someone has asked for it to sleep.
	Wanted, SleepNow bool
	// Overdue says that the announcement has stood for too long.
	Overdue bool
}

// Decide returns the target's next state, which may be the present one.
func Decide(t Target) State {
	s := t.State
	if epoch, lost := t.lostEpoch(); lost {
		return State{Phase: Asleep, Epoch: epoch, Slept: epoch, Cause: Found}
	}
	switch {
	case t.Suspended && s.Phase == Asleep && s.Cause == Suspended:
		return s
	case t.Suspended && (t.Stoppable || s.Phase != Awake):
		return s.stop(Suspended, "")
	case s.Phase == Announced:
		return t.conclude()
	case s.Phase == Asleep:
		return t.wake()
	case t.all(Exited):
		return s.stop(Ended, t.Reports[0].Note)
	case t.found(Lowered):
		return s.stop(Found, "")
	case s.Phase == Waking:
		if _, up := t.find(Active, Due); up {
			s.Phase = Awake
		}
	case t.SleepNow && t.Stoppable && len(t.Reports) > 0:
		return s.announce(Requested)
	case t.WouldSleep() && !t.DryRun:
		return s.announce(Idle)
	}
	return s
}

// WouldSleep reports whether an awake target has been idle for long enough. One that
// takes longer than that to start is kept awake by those who wait for it.
func (t Target) WouldSleep() bool {
	return t.Stoppable && t.Timed && !t.Wanted && t.State.Overruled != t.Revision && t.all(Due)
}

// conclude takes the second step of sleep, or takes back the first.
func (t Target) conclude() State {
	s := t.State
	switch refusal, refused := t.find(Active, Due, Exited); {
	case t.Wanted:
		s.Phase, s.Note = Awake, "a connection arrived"
	case refused:
		s.Phase, s.Note = Awake, refusal.Note
	case s.Cause == Idle && !t.Timed:
		s.Phase = Awake
	case t.all(Dormant):
		s.Phase, s.Slept = Asleep, s.Epoch
	case t.Overdue:
		s.Phase, s.Note = Awake, NoAnswer
	}
	return s
}

func (t Target) wake() State {
	s := t.State
	wanted := t.Wanted || s.Cause == Suspended || s.Cause == Idle && !t.Timed
	for _, r := range t.Reports {
		// One that outlasts sleep and is running has been started anew.
		wanted = wanted || !t.Disposable && (r.Activity == Active || r.Activity == Due)
	}
	switch {
	case t.found(Raised):
		return State{Phase: Waking, Epoch: s.Epoch, Slept: s.Slept, Overruled: t.Revision}
	case t.found(Survived):
		return State{Phase: Waking, Epoch: s.Epoch, Overruled: t.Revision} // It must serve again.
	// Without Down, a quick stop and start could leave the Dormant replica running.
	case wanted && (!t.Disposable || t.found(Down)):
		s.Phase, s.Note = Waking, ""
	}
	return s
}

func (s State) announce(cause Cause) State {
	return State{Phase: Announced, Epoch: s.Epoch + 1, Slept: s.Slept, Cause: cause}
}

// stop is sleep without agreement, for a target that is not to be used anyway.
func (s State) stop(cause Cause, note string) State {
	return State{Phase: Asleep, Epoch: s.Epoch + 1, Slept: s.Epoch + 1, Cause: cause, Note: note}
}

// lostEpoch finds a sleep that the reporters remember and the store does not.
func (t Target) lostEpoch() (epoch uint64, lost bool) {
	for _, r := range t.Reports {
		if r.Activity != Dormant {
			return 0, false
		}
		epoch = max(epoch, r.Epoch)
	}
	return epoch, epoch > t.State.Epoch
}

// all reports whether there are reports, and all say this of the present epoch.
func (t Target) all(activity Activity) bool {
	for _, r := range t.Reports {
		if r.Epoch != t.State.Epoch || r.Activity != activity {
			return false
		}
	}
	return len(t.Reports) > 0
}

// find returns a report of the present epoch that says one of these.
func (t Target) find(activities ...Activity) (Report, bool) {
	for _, r := range t.Reports {
		if r.Epoch == t.State.Epoch && slices.Contains(activities, r.Activity) {
			return r, true
		}
	}
	return Report{}, false
}

func (t Target) found(finding Finding) bool {
	return t.Disposable && t.Observation == Observation{t.State.Epoch, finding}
}
