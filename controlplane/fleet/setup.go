package fleet

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/setup"
)

func (w *workload) rebuild() string { return w.agent.Annotations[runtime.RebuildAnnotation] }

// setUp returns the SetUp condition. running is PodReady, or nil if no runtime runs the workload.
func setUp(w *workload, serving *session, running *metav1.Condition) metav1.Condition {
	c := condition(crds.ConditionSetUp, metav1.ConditionUnknown, "NotReported", "The container is not running, or has not reported yet.")
	if serving == nil || serving.Setup == nil {
		return c
	}
	// The agent of a container that is being replaced is still connected for a while.
	status := serving.Setup
	if runtime.AsksForRebuild(w.rebuild(), status.Rebuild) || running != nil && running.Status != metav1.ConditionTrue {
		return c
	}
	c.Status, c.Reason, c.Message = metav1.ConditionFalse, string(status.State), status.Message
	if status.State == setup.Done && w.agent.Spec.Setup.Inspect {
		c.Reason = string(setup.Running) // The container that does the real setup is yet to come.
	} else if status.State == setup.Done {
		c.Status = metav1.ConditionTrue
	}
	if running != nil {
		c.ObservedGeneration = running.ObservedGeneration
	}
	return c
}
