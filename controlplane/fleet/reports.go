package fleet

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/crds"
)

// podWaits lists why a pod may be unready without anything having failed.
var podWaits = []string{"Starting", "Unschedulable", "VolumePending", "Stopped", "Evicted", "NodeNotReady"}

// reports has what the operator has said of one RDEAgent, by type of condition.
// A nil condition is one that it has withdrawn.
type reports map[string]*metav1.Condition

// Report takes one of the operator's conditions, or with nil withdraws it. The
// RDEAgent need not have arrived yet.
func (p *Planner) Report(uid types.UID, kind string, c *metav1.Condition) {
	if c != nil {
		c = &metav1.Condition{Type: kind, Status: c.Status, Reason: c.Reason, Message: fmt.Sprintf("%.4000s", c.Message), ObservedGeneration: c.ObservedGeneration}
	}
	if old, said := p.reports[uid][kind]; said && reflect.DeepEqual(old, c) {
		return
	}
	if p.reports[uid] == nil {
		p.reports[uid] = reports{}
	}
	p.reports[uid][kind] = c
	if w := p.fleet.byUID[uid]; w != nil {
		p.review(w)
	}
}

func (f *Fleet) hasPod(w *workload) bool {
	return f.settings.Kubernetes && w.agent.Spec.WorkloadContainer != nil
}

// reported returns the operator's conditions. A stored one stands until the
// operator of this term has spoken, so a new leader changes no status.
func (p *Planner) reported(w *workload) (conditions []metav1.Condition) {
	for _, kind := range []string{crds.ConditionPodReady, crds.ConditionTokenAccepted, crds.ConditionPortsExposed, crds.ConditionIsolated} {
		c, said := p.reports[w.uid][kind]
		if !said {
			c = meta.FindStatusCondition(w.status.Conditions, kind)
		}
		if kind == crds.ConditionPodReady && !p.fleet.hasPod(w) {
			c = nil
		} else if kind == crds.ConditionPodReady && c == nil {
			c = new(condition(kind, metav1.ConditionFalse, "Starting", "The pod is being created."))
		}
		if c != nil {
			conditions = append(conditions, *c)
		}
	}
	return conditions
}
