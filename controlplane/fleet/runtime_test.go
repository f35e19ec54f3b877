package fleet

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
)

func clusterSettings() Settings {
	s := settings()
	s.Kubernetes, s.TCPHost = true, "ssh.example.com"
	s.Traits = func(agent *crds.RDEAgent) runtime.Traits {
		managed := agent.Spec.WorkloadContainer != nil
		return runtime.Traits{Managed: managed, Unit: "pod", ErasesFiles: managed && !agent.Spec.Ephemeral}
	}
	return s
}

func (w *world) putPod(key string, services ...crds.Service) {
	w.putSpec(key, crds.RDEAgentSpec{Owner: "alice", Services: services, WorkloadContainer: &corev1.Container{Image: "studio:1"}})
}

func (w *world) reportPod(key string, status metav1.ConditionStatus, reason string) {
	agent := w.agents[key].Agent
	w.planner.Report(agent.UID, crds.ConditionPodReady, &metav1.Condition{Status: status, Reason: reason, Message: "So says the operator.", ObservedGeneration: agent.Generation})
}

func TestReadyNeedsThePod(t *testing.T) {
	w := newWorld(t, clusterSettings())
	w.putPod("studio", tcp("ssh", 2222))
	w.connect("studio", "s", "studio")
	w.wantPhase("studio", crds.PhasePending)
	w.reportPod("studio", metav1.ConditionFalse, "CrashLoop")
	w.wantPhase("studio", crds.PhaseFailed)
	w.want("studio", crds.ConditionReady, "False/CrashLoop", "So says the operator.")
	w.reportPod("studio", metav1.ConditionTrue, "Running")
	w.wantPhase("studio", crds.PhaseReady)
	if got := w.status("studio").Addresses; got != "ssh=ssh.example.com:2222" {
		t.Errorf("addresses are %q", got)
	}

	w.restart(clusterSettings())
	w.connect("studio", "s", "studio")
	if n := w.settle(); n != 0 {
		t.Errorf("a new leader wrote %d statuses before its operator had spoken", n)
	}
	w.putPod("studio", tcp("ssh", 2222), web("files"))
	if ready := meta.FindStatusCondition(w.status("studio").Conditions, crds.ConditionReady); ready.ObservedGeneration != 1 {
		t.Errorf("Ready claims generation %d, which the operator has not seen", ready.ObservedGeneration)
	}
	w.put("studio", tcp("ssh", 2222))
	w.want("studio", crds.ConditionPodReady, "/")
}

func TestInvalidSpecKeepsItsPortsAndGetsNoTraffic(t *testing.T) {
	w := newWorld(t, clusterSettings())
	w.put("studio", tcp("ssh", 0))
	port := w.port("studio", "ssh")
	broken := w.agents["studio"]
	broken.Invalid = errors.New("spec.podTemplate: no good")
	w.apply(broken)
	w.put("other", tcp("ssh", int32(port)))
	w.want("studio", crds.ConditionReady, "False/InvalidSpec", "spec.podTemplate: no good")
	w.want("other", crds.ConditionPortsAssigned, "False/PortTaken")
	if routes := w.routed["user-alice-studio"].Routes; len(routes) > 0 {
		t.Errorf("it has the routes %v", routes)
	}
	w.put("studio", tcp("ssh", 0))
	if got := w.port("studio", "ssh"); got != port {
		t.Errorf("the port moved from %d to %d", port, got)
	}
}

func TestRefusedStatusIsTriedAgainLater(t *testing.T) {
	w := newWorld(t, clusterSettings())
	w.put("studio", web("files"))
	w.planner.Refused(w.planner.Next(w.now))
	if n := w.settle(); n != 0 {
		t.Errorf("it was tried again at once, %d times", n)
	}
	w.now = w.now.Add(resubmitInterval)
	w.wantPhase("studio", crds.PhasePending)
}

func TestRuntimeIsToldOfChanges(t *testing.T) {
	w := newWorld(t, clusterSettings())
	w.putPod("default/studio")
	name, uid := types.NamespacedName{Namespace: "default", Name: "studio"}, w.agents["default/studio"].Agent.UID
	told := false
	expect := func(after string, want bool) {
		t.Helper()
		if told != want {
			t.Errorf("after %s, told is %v", after, told)
		}
		told = false
	}
	w.fleet.Watch(func(changed types.NamespacedName) { told = changed == name })
	expect("the start of the watch", true)
	w.connect("default/studio", "s", "studio")
	expect("a session", false)
	w.settle()
	expect("a status", true)
	w.apply(store.ScaleChange{UID: uid, State: workloads.State{Phase: sleep.Asleep, Epoch: 1}, Revision: 1})
	expect("an order", true)
	if got, valid := w.fleet.Workload(name); !valid || !got.Order.Asleep || got.Agent.Status.Phase == "" {
		t.Errorf("the workload is %+v", got)
	}
	w.remove("default/studio")
	expect("the deletion", true)
	if got, _ := w.fleet.Workload(name); got.Agent != nil {
		t.Errorf("the deleted workload is %+v", got)
	}
}
