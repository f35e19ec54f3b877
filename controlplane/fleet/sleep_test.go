package fleet

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
)

// A sleepyWorld has the RDEAgent a, whose agent runs a command.
type sleepyWorld struct {
	*world
	uid     types.UID
	session store.SessionChange
	scaling *Scaling
}

func newSleepyWorld(t *testing.T) *sleepyWorld {
	w := &sleepyWorld{world: newWorld(t, settings())}
	w.putSpec("a", crds.RDEAgentSpec{Owner: "alice", Services: []crds.Service{web("web")}, TTL: new(intstr.FromString("30m"))})
	w.uid, w.session, w.scaling = w.agents["a"].Agent.UID, w.connect("a", "1", "laptop"), w.fleet.StartScaling()
	return w
}

func (w *sleepyWorld) report(activity store.Activity) {
	session := *w.session.Session
	activity.Command, session.Activity, w.session.Session = true, &activity, &session
	w.apply(w.session)
}

// wantStep lets the leader decide, and checks where that leads.
func (w *sleepyWorld) wantStep(step sleep.Phase, phase crds.Phase) {
	w.t.Helper()
	for again := true; again; again = !w.scaling.Idle() {
		decisions, _ := w.scaling.Next(w.now)
		for _, d := range decisions {
			w.revision++
			w.apply(store.ScaleChange{UID: d.UID, State: *d.State, Revision: w.revision})
		}
	}
	if got := w.fleet.Rest(w.uid).Phase; got != step {
		w.t.Fatalf("the step is %q, want %q", got, step)
	}
	w.wantPhase("a", phase)
}

func (w *sleepyWorld) wakes(wakes map[types.UID]uint64) {
	w.apply(store.GatewayChange{ID: "g", Gateway: &store.Gateway{Wakes: wakes}})
}

func TestStatusFollowsSleep(t *testing.T) {
	w := newSleepyWorld(t)
	w.report(store.Activity{Note: "processor use"})
	w.want("a", crds.ConditionIdleSleep, "True/InUse", "processor use", "30m without")
	w.report(store.Activity{Doubt: "no /proc"})
	w.want("a", crds.ConditionSleepBlocked, "True/Unmeasured", "no /proc")
	w.report(store.Activity{IdleSince: w.now})
	if at := w.status("a").SleepsAt; at == nil || !at.Time.Equal(w.now.Add(30*time.Minute)) {
		t.Errorf("it sleeps at %v", at)
	}

	w.report(store.Activity{State: sleep.Due, IdleSince: w.now})
	w.wantStep(sleep.Announced, crds.PhaseReady)
	w.report(store.Activity{Epoch: 1, State: sleep.Dormant, Starting: []string{"web"}})
	w.wantStep(sleep.Asleep, crds.PhaseSleeping)
	w.want("a", crds.ConditionServicesListening, "Unknown/Sleeping")
	w.wakes(map[types.UID]uint64{w.uid: 0})
	w.wantStep(sleep.Asleep, crds.PhaseSleeping)

	w.wakes(map[types.UID]uint64{w.uid: 1})
	w.wantStep(sleep.Waking, crds.PhaseWaking)
	w.report(store.Activity{Epoch: 1, Starting: []string{"web"}})
	w.wantStep(sleep.Awake, crds.PhaseWaking)
	w.report(store.Activity{Epoch: 1, State: sleep.Exited, Note: "exit status 3", Starting: []string{"web"}})
	w.wantPhase("a", crds.PhaseWaking) // Not Ready, even for a moment.
	w.wantStep(sleep.Asleep, crds.PhaseFailed)
	w.want("a", crds.ConditionReady, "False/CommandEnded", "exit status 3")
}

func TestStandbyTakesOverFromACommandThatEnded(t *testing.T) {
	w := newSleepyWorld(t)
	w.report(store.Activity{})
	standby := w.session
	w.session = w.connect("a", "2", "desktop")
	w.report(store.Activity{})
	w.report(store.Activity{State: sleep.Exited})
	w.wantStep(sleep.Awake, crds.PhaseReady)
	if first := w.routed["user-alice-a"].Endpoints[0].SessionID; first != standby.ID {
		t.Errorf("traffic goes to session %s", first)
	}
	w.session = standby
	w.report(store.Activity{State: sleep.Due, IdleSince: w.now})
	w.wantStep(sleep.Announced, crds.PhaseReady)
}

func TestSleepWaitsForTheLastVisitor(t *testing.T) {
	w := newSleepyWorld(t)
	w.wakes(map[types.UID]uint64{w.uid: 0})
	w.report(store.Activity{State: sleep.Due, IdleSince: w.now})
	w.wantStep(sleep.Awake, crds.PhaseReady)
	w.wakes(nil)
	w.wantStep(sleep.Announced, crds.PhaseReady)

	w.now = w.now.Add(AnnouncementTimeout + time.Second)
	w.wantStep(sleep.Awake, crds.PhaseReady)
}

func TestStoredTimeDecidesNothing(t *testing.T) {
	for _, off := range []time.Duration{time.Hour, -time.Hour} {
		w := newSleepyWorld(t)
		w.report(store.Activity{IdleSince: w.now.Add(off)})
		w.wantStep(sleep.Awake, crds.PhaseReady)
		w.report(store.Activity{State: sleep.Due, IdleSince: w.now.Add(off)})
		w.wantStep(sleep.Announced, crds.PhaseReady)
	}
}
