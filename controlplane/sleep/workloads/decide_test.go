package workloads

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep"
)

// TestDecide has what the simulation leaves out: settings, other owners of the
// replicas, several agents, and the loss of the stored state.
func TestDecide(t *testing.T) {
	awake := State{Epoch: 4, Slept: 2}
	announced := State{Phase: sleep.Announced, Epoch: 5, Slept: 2, Cause: Idle}
	asleep := State{Phase: sleep.Asleep, Epoch: 5, Slept: 5, Cause: Idle}
	asked := State{Phase: sleep.Asleep, Epoch: 5, Slept: 5, Cause: Requested}
	overruled := State{Epoch: 4, Slept: 2, Overruled: 7}
	due, dormant := Report{Epoch: 4, State: Due}, Report{Epoch: 5, State: Dormant}
	frozen := State{Phase: sleep.Asleep, Epoch: 5, Slept: 2, Froze: 5, Freeze: true, Cause: Requested}
	expired := Report{Epoch: 5, State: Dormant, Need: NeedsStop}
	stuck := State{Phase: sleep.Asleep, Epoch: 6, Slept: 6, Cause: Stuck}
	with := func(s State, phase sleep.Phase, note string) State {
		s.Phase, s.Note = phase, note
		return s
	}
	for _, c := range []struct {
		name   string
		target Target
		want   State
	}{
		{"idle", Target{State: awake, SleepsWhenIdle: true, Reports: []Report{due, due}}, announced},
		{"no ttl", Target{State: awake, Reports: []Report{due}}, awake},
		{"its setup has not begun", Target{State: awake, SleepsWhenIdle: true, AwaitsSetup: true, Reports: []Report{due}}, awake},
		{"dry run", Target{State: awake, SleepsWhenIdle: true, DryRun: true, Reports: []Report{due}}, awake},
		{"no agent", Target{State: awake, SleepsWhenIdle: true, SleepRequested: true}, awake},
		{"one of two is busy", Target{State: awake, SleepsWhenIdle: true, Reports: []Report{due, {Epoch: 4}}}, awake},
		{"one of two is silent", Target{State: announced, SleepsWhenIdle: true, Reports: []Report{dormant, due}}, announced},
		{"and stays so", Target{State: announced, SleepsWhenIdle: true, Overdue: true, Reports: []Report{dormant, due}}, with(announced, sleep.Awake, NoAnswer)},
		{"one of two refuses", Target{State: announced, SleepsWhenIdle: true, Reports: []Report{dormant, {Epoch: 5, Note: "a hold"}}}, with(announced, sleep.Awake, "a hold")},
		{"a client beats agreement", Target{State: announced, SleepsWhenIdle: true, WakeRequested: true, Reports: []Report{dormant}}, with(announced, sleep.Awake, "a connection arrived")},
		{"ttl removed", Target{State: asleep}, with(asleep, sleep.Waking, "")},
		{"asked to sleep without a ttl", Target{State: asked}, asked},
		{"a dry run wakes nothing", Target{State: asleep, SleepsWhenIdle: true, DryRun: true}, asleep},
		{"scaled up by another", Target{State: asleep, SleepsWhenIdle: true, Managed: true, Observation: Observation{5, StartedElsewhere}}, State{Phase: sleep.Waking, Epoch: 5, Slept: 5, Overruled: 7}},
		{"before its replica ended", Target{State: asleep, SleepsWhenIdle: true, Managed: true, Observation: Observation{5, NeverStopped}}, State{Phase: sleep.Waking, Epoch: 5, Overruled: 7}},
		{"is not fought", Target{State: overruled, SleepsWhenIdle: true, Reports: []Report{due}}, overruled},
		{"except by request", Target{State: overruled, SleepRequested: true, Reports: []Report{due}}, State{Phase: sleep.Announced, Epoch: 5, Slept: 2, Cause: Requested}},
		{"scaled down by another", Target{State: awake, Managed: true, Observation: Observation{4, StoppedElsewhere}}, State{Phase: sleep.Asleep, Epoch: 5, Slept: 5, Cause: FoundStopped}},
		{"an old finding", Target{State: awake, Managed: true, Observation: Observation{3, StoppedElsewhere}}, awake},
		{"state lost", Target{Reports: []Report{dormant}}, State{Phase: sleep.Asleep, Epoch: 5, Slept: 5, Cause: FoundStopped}},
		{"state lost in a freeze", Target{Reports: []Report{{Epoch: 5, State: Dormant, Need: NeedsNothing}}}, State{Phase: sleep.Asleep, Epoch: 5, Froze: 5, Freeze: true, Cause: FoundStopped}},
		{"frozen without an agent", Target{State: frozen, Managed: true}, frozen},
		{"whose agent restarts", Target{State: frozen, Managed: true, Reports: []Report{{}}}, with(frozen, sleep.Waking, "")},
		{"frozen over a reboot", Target{State: frozen, Managed: true, Observation: Observation{5, Stopped}}, State{Phase: sleep.Asleep, Epoch: 6, Slept: 6, Cause: FoundStopped}},
		{"cannot be paused", Target{State: frozen, Managed: true, Observation: Observation{5, NeverStopped}}, State{Phase: sleep.Waking, Epoch: 5, Slept: 2, Froze: 5, Freeze: true, Cause: Requested, Overruled: 7}},
		{"a client beats stopAfter", Target{State: frozen, WakeRequested: true, Reports: []Report{expired}}, with(frozen, sleep.Waking, "")},
		{"killed while frozen", Target{State: frozen, Reports: []Report{{Epoch: 5, State: Dormant, Need: NeedsStop, Note: "signal: killed"}}}, State{Phase: sleep.Asleep, Epoch: 6, Slept: 6, Cause: Ended, Note: "signal: killed"}},
		{"the old pod is going", Target{State: with(asleep, sleep.Waking, ""), Managed: true, Reports: []Report{dormant}}, with(asleep, sleep.Waking, "")},
		{"and never goes", Target{State: with(asleep, sleep.Waking, ""), Managed: true, Overdue: true, Reports: []Report{dormant}}, stuck},
		{"so it is replaced", Target{State: stuck, Managed: true, Observation: Observation{6, Stopped}}, with(stuck, sleep.Waking, "")},
		{"unless its successor serves", Target{State: with(asleep, sleep.Awake, ""), Managed: true, Overdue: true, Reports: []Report{dormant, {Epoch: 5}}}, with(asleep, sleep.Awake, "")},
		{"or it only froze", Target{State: with(frozen, sleep.Waking, ""), Managed: true, Overdue: true, Reports: []Report{dormant}}, with(frozen, sleep.Waking, "")},
		{"state lost in use", Target{SleepsWhenIdle: true, Reports: []Report{dormant, {Epoch: 5}}}, State{}},
	} {
		c.target.Stoppable, c.target.Generation = true, 7
		if got := Decide(c.target); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}

func TestPlannerTimesAnEndedAgent(t *testing.T) {
	r := Record{Name: types.NamespacedName{Name: "shop"}, Target: Target{
		State: State{Phase: sleep.Waking, Epoch: 5, Slept: 5}, Managed: true, Generation: 1, Reports: []Report{{Epoch: 5, State: Dormant}},
	}}
	p, began := NewPlanner(func(types.UID) Record { return r }), time.Now()
	p.Review("shop")
	for _, after := range []time.Duration{0, endTimeout, endTimeout + time.Second} {
		if decisions, _ := p.Next(began.Add(after), 1); (len(decisions) > 0) != (after > endTimeout) {
			t.Errorf("after %v: %+v", after, decisions)
		}
	}
}
