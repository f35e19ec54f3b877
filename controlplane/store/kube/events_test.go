package kube

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/crds"
)

func TestEventsTellEachProblemOnce(t *testing.T) {
	deaf := metav1.Condition{Type: crds.ConditionServicesListening, Status: metav1.ConditionFalse, Reason: "NotListening"}
	status := func(phase crds.Phase, ready metav1.ConditionStatus, reason string) crds.RDEAgentStatus {
		return crds.RDEAgentStatus{Phase: phase, Conditions: []metav1.Condition{
			{Type: crds.ConditionReady, Status: ready, Reason: reason}, {Type: crds.ConditionPodReady, Status: ready, Reason: reason}, deaf,
		}}
	}
	var before crds.RDEAgentStatus
	for _, step := range []struct {
		after crds.RDEAgentStatus
		want  string
	}{
		{status(crds.PhasePending, metav1.ConditionFalse, "Starting"), "[{Normal Starting }]"},
		{status(crds.PhaseReady, metav1.ConditionTrue, "Serving"), "[{Normal Serving } {Warning NotListening }]"},
		{status(crds.PhaseReady, metav1.ConditionTrue, "Serving"), "[]"},
		{status(crds.PhaseFailed, metav1.ConditionFalse, "CrashLoop"), "[{Warning CrashLoop }]"},
	} {
		if got := fmt.Sprint(events(before, step.after)); got != step.want {
			t.Errorf("from %q to %q: got %s, want %s", before.Phase, step.after.Phase, got, step.want)
		}
		before = step.after
	}
}
