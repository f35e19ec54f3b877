package sleep

import "testing"

// TestDecide has what the simulation leaves out: settings, other owners of the
// replicas, several agents, and the loss of the stored state.
func TestDecide(t *testing.T) {
	awake := State{Epoch: 4, Slept: 2}
	announced := State{Phase: Announced, Epoch: 5, Slept: 2, Cause: Idle}
	asleep := State{Phase: Asleep, Epoch: 5, Slept: 5, Cause: Idle}
	asked := State{Phase: Asleep, Epoch: 5, Slept: 5, Cause: Requested}
	overruled := State{Epoch: 4, Slept: 2, Overruled: 7}
	due, dormant := Report{Epoch: 4, Activity: Due}, Report{Epoch: 5, Activity: Dormant}
	with := func(s State, phase Phase, note string) State {
		s.Phase, s.Note = phase, note
		return s
	}
	for _, c := range []struct {
		name   string
		target Target
		want   State
	}{
		{"idle", Target{State: awake, Timed: true, Reports: []Report{due, due}}, announced},
		{"no ttl", Target{State: awake, Reports: []Report{due}}, awake},
		{"dry run", Target{State: awake, Timed: true, DryRun: true, Reports: []Report{due}}, awake},
		{"no agent", Target{State: awake, Timed: true, SleepNow: true}, awake},
		{"one of two is busy", Target{State: awake, Timed: true, Reports: []Report{due, {Epoch: 4}}}, awake},
		{"one of two is silent", Target{State: announced, Timed: true, Reports: []Report{dormant, due}}, announced},
		{"and stays so", Target{State: announced, Timed: true, Overdue: true, Reports: []Report{dormant, due}}, with(announced, Awake, NoAnswer)},
		{"one of two refuses", Target{State: announced, Timed: true, Reports: []Report{dormant, {Epoch: 5, Note: "a hold"}}}, with(announced, Awake, "a hold")},
		{"a visitor beats agreement", Target{State: announced, Timed: true, Wanted: true, Reports: []Report{dormant}}, with(announced, Awake, "a connection arrived")},
		{"ttl removed", Target{State: asleep}, with(asleep, Waking, "")},
		{"asked to sleep without a ttl", Target{State: asked}, asked},
		{"a dry run wakes nothing", Target{State: asleep, Timed: true, DryRun: true}, asleep},
		{"scaled up by another", Target{State: asleep, Timed: true, Disposable: true, Observation: Observation{5, Raised}}, State{Phase: Waking, Epoch: 5, Slept: 5, Overruled: 7}},
		{"before its replica ended", Target{State: asleep, Timed: true, Disposable: true, Observation: Observation{5, Survived}}, State{Phase: Waking, Epoch: 5, Overruled: 7}},
		{"is not fought", Target{State: overruled, Timed: true, Reports: []Report{due}}, overruled},
		{"except by request", Target{State: overruled, SleepNow: true, Reports: []Report{due}}, State{Phase: Announced, Epoch: 5, Slept: 2, Cause: Requested}},
		{"scaled down by another", Target{State: awake, Disposable: true, Observation: Observation{4, Lowered}}, State{Phase: Asleep, Epoch: 5, Slept: 5, Cause: Found}},
		{"an old finding", Target{State: awake, Disposable: true, Observation: Observation{3, Lowered}}, awake},
		{"state lost", Target{Reports: []Report{dormant}}, State{Phase: Asleep, Epoch: 5, Slept: 5, Cause: Found}},
		{"state lost in use", Target{Timed: true, Reports: []Report{dormant, {Epoch: 5}}}, State{}},
	} {
		c.target.Stoppable, c.target.Revision = true, 7
		if got := Decide(c.target); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}
