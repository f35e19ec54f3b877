//go:build e2e

package deploy

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// admits reads a policy's TCP rules as a network plugin would, for a pod whose labels
// include its namespace's name if that is not the policy's.
func admits(policy networkingv1.NetworkPolicy, from labels.Set, port int32) bool {
	return slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
		peerFits := len(rule.From) == 0 || slices.ContainsFunc(rule.From, func(peer networkingv1.NetworkPolicyPeer) bool {
			inNamespace := peer.NamespaceSelector == nil && !from.Has(corev1.LabelMetadataName) || selects(peer.NamespaceSelector, from)
			return inNamespace && selects(peer.PodSelector, from)
		})
		portFits := len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
			isTCP := p.Protocol == nil || *p.Protocol == corev1.ProtocolTCP
			return isTCP && p.Port.IntVal <= port && port <= *cmp.Or(p.EndPort, &p.Port.IntVal)
		})
		return peerFits && portFits
	})
}

func selects(selector *metav1.LabelSelector, pod labels.Set) bool {
	s, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && s.Matches(pod)
}

func TestWhoReachesWhat(t *testing.T) {
	t.Parallel()
	const everyone = "controlplane etcd gateway prometheus stack stranger workspace"
	for variant, admin := range map[string]string{"defaults": "", "tuned": "prometheus", "monitored": "stack"} {
		all := variants[variant].render(t)
		pods := map[string]labels.Set{
			"prometheus": {"app": "prometheus"}, "workspace": {"frp.byai.io/rdeagent": "studio"},
			"stack":    {"app.kubernetes.io/name": "prometheus", corev1.LabelMetadataName: "monitoring"},
			"stranger": {"app.kubernetes.io/name": "prometheus", corev1.LabelMetadataName: "team-a"},
		}
		for component, pod := range all.pods(t) {
			pods[component] = pod.Labels
		}
		etcdClients := "controlplane etcd"
		if pods["node"] != nil {
			etcdClients = everyone // No selector matches the host's network.
		}
		for to, ports := range map[string]map[int32]string{
			"etcd":         {2379: etcdClients, 2380: "etcd", 9901: admin},
			"controlplane": {18000: "gateway", 9901: admin},
			"gateway":      {15443: "gateway", 9901: admin, 22: everyone, 8080: everyone, 8443: everyone, 9902: everyone, 65535: everyone},
		} {
			policy := find[networkingv1.NetworkPolicy](t, all, "NetworkPolicy", "warren-"+to)
			if !selects(&policy.Spec.PodSelector, pods[to]) {
				t.Errorf("%s: the policy for %s misses its pods", variant, to)
			}
			for port, want := range ports {
				got := slices.DeleteFunc(strings.Fields(everyone), func(from string) bool { return !admits(policy, pods[from], port) })
				if !slices.Equal(got, strings.Fields(want)) {
					t.Errorf("%s: %s:%d admits %v, want [%s]", variant, to, port, got, want)
				}
			}
		}
	}
}
