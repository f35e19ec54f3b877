package fleet

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
)

// A sleepWorld has the RDEAgent a, whose agent runs a command.
type sleepWorld struct {
	*world
	uid     types.UID
	session store.SessionChange
	scaling *workloads.Planner
}

func newSleepWorld(t *testing.T) *sleepWorld {
	w := &sleepWorld{world: newWorld(t, settings())}
	w.putSpec("a", crds.RDEAgentSpec{Owner: "alice", Services: []crds.Service{web("web")}, TTL: new(intstr.FromString("30m"))})
	w.uid, w.session, w.scaling = w.agents["a"].Agent.UID, w.connect("a", "1", "laptop"), w.fleet.StartScaling()
	return w
}

func (w *sleepWorld) report(activity workloads.Report) {
	session := *w.session.Session
	activity.Command, session.Activity, w.session.Session = true, &activity, &session
	w.apply(w.session)
}

// wantStep lets the leader decide, and checks where that leads.
func (w *sleepWorld) wantStep(step sleep.Phase, phase crds.Phase) {
	w.t.Helper()
	for again := true; again; again = !w.scaling.Idle() {
		decisions, _ := w.scaling.Next(w.now, store.ScaleBatch)
		for _, d := range decisions {
			w.revision++
			w.apply(store.ScaleChange{UID: d.UID, State: *d.Next, Revision: w.revision})
		}
	}
	if got := w.fleet.Sleep(w.uid).State.Phase; got != step {
		w.t.Fatalf("the step is %q, want %q", got, step)
	}
	w.wantPhase("a", phase)
}

func (w *sleepWorld) wakes(wakes map[types.UID]uint64) {
	w.apply(store.GatewayChange{ID: "g", Gateway: &store.Gateway{Wakes: wakes}})
}

func TestStatusFollowsSleep(t *testing.T) {
	w := newSleepWorld(t)
	w.report(workloads.Report{Note: "processor use"})
	w.want("a", crds.ConditionIdleSleep, "True/InUse", "processor use", "30m without")
	w.report(workloads.Report{Doubt: "no /proc"})
	w.want("a", crds.ConditionSleepBlocked, "True/Unmeasured", "no /proc")
	w.report(workloads.Report{IdleSince: w.now})
	if at := w.status("a").SleepsAt; at == nil || !at.Time.Equal(w.now.Add(30*time.Minute)) {
		t.Errorf("it sleeps at %v", at)
	}

	w.report(workloads.Report{State: workloads.Due, IdleSince: w.now})
	w.wantStep(sleep.Announced, crds.PhaseReady)
	w.report(workloads.Report{Epoch: 1, State: workloads.Dormant, Starting: []string{"web"}})
	w.wantStep(sleep.Asleep, crds.PhaseSleeping)
	w.want("a", crds.ConditionServicesListening, "Unknown/Sleeping")
	w.wakes(map[types.UID]uint64{w.uid: 0})
	w.wantStep(sleep.Asleep, crds.PhaseSleeping)

	w.wakes(map[types.UID]uint64{w.uid: 1})
	w.wantStep(sleep.Waking, crds.PhaseWaking)
	w.report(workloads.Report{Epoch: 1, Starting: []string{"web"}})
	w.wantStep(sleep.Awake, crds.PhaseWaking)
	w.report(workloads.Report{Epoch: 1, State: workloads.Exited, Note: "exit status 3", Starting: []string{"web"}})
	w.wantPhase("a", crds.PhaseWaking) // Not Ready, even for a moment.
	w.wantStep(sleep.Asleep, crds.PhaseFailed)
	w.want("a", crds.ConditionReady, "False/CommandEnded", "exit status 3")
}

func TestStandbyTakesOverFromACommandThatEnded(t *testing.T) {
	w := newSleepWorld(t)
	w.report(workloads.Report{})
	standby := w.session
	w.session = w.connect("a", "2", "desktop")
	w.report(workloads.Report{})
	w.report(workloads.Report{State: workloads.Exited})
	w.wantStep(sleep.Awake, crds.PhaseReady)
	if first := w.routed["user-alice-a"].Endpoints[0].SessionID; first != standby.ID {
		t.Errorf("traffic goes to session %s", first)
	}
	w.session = standby
	w.report(workloads.Report{State: workloads.Due, IdleSince: w.now})
	w.wantStep(sleep.Announced, crds.PhaseReady)
}

func TestSleepWaitsForTheLastVisitor(t *testing.T) {
	w := newSleepWorld(t)
	w.wakes(map[types.UID]uint64{w.uid: 0})
	w.report(workloads.Report{State: workloads.Due, IdleSince: w.now})
	w.wantStep(sleep.Awake, crds.PhaseReady)
	w.wakes(nil)
	w.wantStep(sleep.Announced, crds.PhaseReady)

	w.now = w.now.Add(workloads.AnnouncementTimeout + time.Second)
	w.wantStep(sleep.Awake, crds.PhaseReady)
}

func TestStoredTimeDecidesNothing(t *testing.T) {
	for _, off := range []time.Duration{time.Hour, -time.Hour} {
		w := newSleepWorld(t)
		w.report(workloads.Report{IdleSince: w.now.Add(off)})
		w.wantStep(sleep.Awake, crds.PhaseReady)
		w.report(workloads.Report{State: workloads.Due, IdleSince: w.now.Add(off)})
		w.wantStep(sleep.Announced, crds.PhaseReady)
	}
}

func TestNothingSleepsIfThatErasesFiles(t *testing.T) {
	for _, ephemeral := range []bool{false, true} {
		w := &sleepWorld{world: newWorld(t, clusterSettings())}
		w.putSpec("a", crds.RDEAgentSpec{Owner: "alice", TTL: new(intstr.FromString("30m")), WorkloadContainer: &corev1.Container{Image: "i"}, Ephemeral: ephemeral})
		w.uid, w.session, w.scaling = w.agents["a"].Agent.UID, w.connect("a", "1", "pod"), w.fleet.StartScaling()
		w.report(workloads.Report{State: workloads.Due, IdleSince: w.now})
		if w.fleet.Sleep(w.uid).ErasesFiles == ephemeral {
			t.Error("a request to sleep would get another answer")
		}
		if decisions, _ := w.scaling.Next(w.now, store.ScaleBatch); (len(decisions) > 0) != ephemeral {
			t.Errorf("the decisions are %+v", decisions)
		}
		if !ephemeral {
			w.want("a", crds.ConditionSleepBlocked, "True/NoPersistentVolume", "spec.storage", "spec.ephemeral: true")
		}
	}
}

func TestAgentThatCannotFreezeIsNotStoppedInstead(t *testing.T) {
	w := newSleepWorld(t)
	w.putSpec("a", crds.RDEAgentSpec{Owner: "alice", Services: []crds.Service{web("web")}, TTL: new(intstr.FromString("30m")), SleepMode: crds.SleepFreeze})
	w.report(workloads.Report{State: workloads.Due, IdleSince: w.now})
	w.wantStep(sleep.Awake, crds.PhaseReady)
	w.want("a", crds.ConditionSleepBlocked, "True/CannotFreeze", "Linux", "sleepMode: stop")

	w.report(workloads.Report{State: workloads.Due, IdleSince: w.now, CanFreeze: true})
	w.wantStep(sleep.Announced, crds.PhaseReady)
	w.report(workloads.Report{Epoch: 1, State: workloads.Dormant, CanFreeze: true, Need: workloads.NeedsNothing, Running: "sudo"})
	w.wantStep(sleep.Asleep, crds.PhaseSleeping)
	w.want("a", crds.ConditionReady, "False/Frozen", "still run: sudo")
}
