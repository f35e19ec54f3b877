package fleet

import (
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/crds"
)

// Workload returns an RDEAgent with its stored status, as runtime.Fleet describes.
func (f *Fleet) Workload(name types.NamespacedName) (_ runtime.Workload, valid bool) {
	w := f.byKey[name.String()]
	if w == nil {
		return runtime.Workload{}, false
	}
	agent := *w.agent
	agent.Status = w.status
	return runtime.Workload{Agent: &agent, Order: w.order()}, w.invalid == nil
}

// Watch sets the function that is told of changes to what Workload returns, as runtime.Fleet describes.
func (f *Fleet) Watch(changed func(types.NamespacedName)) {
	f.runtimeChanged = changed
	for _, w := range f.byKey {
		f.notifyRuntime(w)
	}
}

func (f *Fleet) notifyRuntime(w *workload) {
	if f.runtimeChanged != nil && w.agent != nil {
		f.runtimeChanged(w.name())
	}
}

func (w *workload) name() types.NamespacedName {
	return types.NamespacedName{Namespace: w.agent.Namespace, Name: w.agent.Name}
}

// reports has the runtime's conditions for one RDEAgent, by type. A nil condition has been withdrawn.
type reports map[string]*metav1.Condition

// Report records one of the runtime's conditions, or withdraws it if c is nil. The RDEAgent need not
// have arrived yet.
func (p *Planner) Report(uid types.UID, kind string, c *metav1.Condition) {
	if c != nil {
		c = &metav1.Condition{Type: kind, Status: c.Status, Reason: c.Reason, Message: fmt.Sprintf("%.4000s", c.Message), ObservedGeneration: c.ObservedGeneration}
	}
	if old, reported := p.reports[uid][kind]; reported && reflect.DeepEqual(old, c) {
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

// reported returns the runtime's conditions. A stored condition stands until the runtime has reported
// one in this term, so a new leader changes no status.
func (p *Planner) reported(w *workload) (conditions []metav1.Condition) {
	for _, kind := range []string{crds.ConditionPodReady, crds.ConditionTokenAccepted, crds.ConditionPortsExposed, crds.ConditionIsolated, crds.ConditionUpToDate} {
		c, reported := p.reports[w.uid][kind]
		if !reported {
			c = meta.FindStatusCondition(w.status.Conditions, kind)
		}
		if kind == crds.ConditionPodReady && !w.traits.Managed {
			c = nil
		} else if kind == crds.ConditionPodReady && c == nil {
			c = runtime.Creating(w.traits.Unit).Condition(kind, w.agent)
		}
		if c != nil {
			conditions = append(conditions, *c)
		}
	}
	return conditions
}

// waitNotice returns what clients that wait for w may learn from its stored status.
func (w *workload) waitNotice() workloads.WaitNotice {
	if notice := runtime.WaitNotice(w.storedCondition(crds.ConditionPodReady).Reason); notice.Progress != "" {
		return notice
	}
	return workloads.WaitNotice{Failure: runtime.WaitNotice(w.storedCondition(crds.ConditionReady).Reason).Failure}
}
