package operator

import (
	"context"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/crds"
)

// syncIsolation keeps the NetworkPolicy that admits nothing to an RDEAgent's pod.
// The tunnel needs no exception, as the agent dials out.
func (w *workspaces) syncIsolation(ctx context.Context, agent *crds.RDEAgent) error {
	policy := &networkingv1.NetworkPolicy{ObjectMeta: childMeta(agent)}
	if !w.IsolatePods {
		return w.removeChild(ctx, agent, policy)
	}
	return w.ensureChild(ctx, agent, policy, func() {
		policy.Spec = networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{agentLabel: agent.Name}},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
		}
	})
}
