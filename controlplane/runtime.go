package controlplane

import (
	"context"
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/crds"
)

// driveRuntime has the backend's runtime run the workloads until ctx ends.
func (t *term) driveRuntime(ctx context.Context) {
	term := runtime.Term{
		Namespaces: t.namespaces, CA: t.authority.CAPEM(), Metrics: t.metrics.runtime, Logger: t.logger,
		Leads:         func(ctx context.Context) error { return t.live.Holds(ctx, t.Fence()) },
		IssueToken:    t.issueToken,
		MeshAddresses: func() []netip.AddrPort { return read(t.view, (*fleet.Fleet).MeshAddresses) },
		Report: func(uid types.UID, kind string, condition *metav1.Condition) {
			t.view.change(func(*fleet.Fleet) { t.planner.Report(uid, kind, condition) })
		},
	}
	t.repeat(ctx, kubernetesRetryDelay, "the operator failed; starting it again", func(ctx context.Context) error {
		return runtime.Reconcile(ctx, t.backend.runtime, runtimeFleet{t.view, t.sleepPlanner}, term)
	})
}

// issueToken waits until a new token is on its way to the gateways, which would otherwise refuse it.
func (t *term) issueToken(ctx context.Context, agent *crds.RDEAgent) (string, error) {
	token, revision, err := t.authority.RuntimeToken(ctx, agent)
	if revision != 0 {
		t.settle(ctx, revision)
	}
	return token, err
}

// runtimeFleet implements runtime.Fleet, by taking the view's lock for each call.
type runtimeFleet struct {
	view  *view
	sleep *workloads.Planner
}

func (r runtimeFleet) Workload(name types.NamespacedName) (_ runtime.Workload, valid bool) {
	r.view.mu.Lock()
	defer r.view.mu.Unlock()
	return r.view.fleet.Workload(name)
}

func (r runtimeFleet) Watch(changed func(types.NamespacedName)) {
	r.view.change(func(f *fleet.Fleet) { f.Watch(changed) })
}

func (r runtimeFleet) Observe(uid types.UID, observation workloads.Observation) {
	r.view.change(func(*fleet.Fleet) { r.sleep.Observe(uid, observation) })
}
