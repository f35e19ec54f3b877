package crds

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ReasonFrozen is the reason of the Ready condition while a sleeping workload's processes are paused.
const ReasonFrozen = "Frozen"

// Frozen reports whether the workload sleeps with its processes paused, and not ended.
func (s *RDEAgentStatus) Frozen() bool {
	return slices.ContainsFunc(s.Conditions, func(c metav1.Condition) bool { return c.Type == ConditionReady && c.Reason == ReasonFrozen })
}
