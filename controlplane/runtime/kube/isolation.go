package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
)

var (
	// Only 2000::/3 is public in IPv6. The last is how a cluster without IPv4 reaches the rest, by NAT64.
	publicRanges = runtime.Prefixes("0.0.0.0/0", "2000::/3", "64:ff9b::/96")
	// privateRanges are private, shared, reserved or for multicast.
	privateRanges = runtime.Prefixes("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.0.0.0/24",
		"192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3")
)

// syncIsolation keeps the NetworkPolicy of an RDEAgent's pod. The policy admits no connection, because
// the agent dials out.
func (o *operator) syncIsolation(ctx context.Context, agent *crds.RDEAgent) error {
	policy := &networkingv1.NetworkPolicy{ObjectMeta: childMeta(agent)}
	if !o.IsolatePods {
		o.Report(agent.UID, crds.ConditionIsolated, nil)
		return o.removeChild(ctx, agent, policy)
	}
	network := o.network.Load()
	if o.userPodSettings(agent).Spec.HostNetwork {
		p := runtime.Problemf("HostNetwork", "The pod is on the host's network, to which no NetworkPolicy applies")
		o.Report(agent.UID, crds.ConditionIsolated, p.Condition(crds.ConditionIsolated, agent))
	} else if network.settled {
		o.Report(agent.UID, crds.ConditionIsolated, network.notIsolated.Condition(crds.ConditionIsolated, agent))
	}
	rules, invalid := o.egress(agent, network.apiServers)
	return errors.Join(invalid, o.ensureChild(ctx, agent, policy, func() {
		policy.Spec = networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: map[string]string{agentLabel: agent.Name}},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress},
			Egress:      rules,
		}
	}))
}

// egress returns where a pod may connect. With an error, the rules lack only what its annotation asks for.
func (c *Config) egress(agent *crds.RDEAgent, apiServers []netip.Prefix) (_ []networkingv1.NetworkPolicyEgressRule, invalid error) {
	pod, resolvers := c.userPodSettings(agent), slices.Clone(c.Resolvers)
	if pod.Spec.DNSConfig != nil {
		for _, text := range pod.Spec.DNSConfig.Nameservers {
			if server, err := netip.ParseAddr(text); err == nil {
				resolvers = append(resolvers, server)
			}
		}
	}
	opened, invalid := runtime.AllowedEgress(pod.Annotations)

	peers := []networkingv1.NetworkPolicyPeer{
		{NamespaceSelector: namespaceSelector(c.Installation.Namespace), PodSelector: &metav1.LabelSelector{MatchLabels: c.componentLabels("gateway")}},
		{PodSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: agentLabel, Operator: metav1.LabelSelectorOpDoesNotExist}}}},
	}
	guarded := slices.Concat(runtime.MetadataRanges(), apiServers)
	for _, public := range publicRanges {
		peers = append(peers, ipBlock(public, withNAT64(slices.Concat(privateRanges, guarded))))
	}
	for _, prefix := range slices.Concat(c.AllowEgress, opened) {
		peers = append(peers, ipBlock(prefix, guarded))
	}
	return []networkingv1.NetworkPolicyEgressRule{dnsRule(resolvers), {To: peers}}, invalid
}

// userPodSettings returns what the pod defaults and podTemplate set. It ignores errors, which
// podTemplate reports.
func (c *Config) userPodSettings(agent *crds.RDEAgent) (pod corev1.PodTemplateSpec) {
	_ = json.Unmarshal(c.PodDefaults, &pod)
	if template := agent.Spec.PodTemplate; template != nil {
		_ = json.Unmarshal(template.Raw, &pod)
	}
	return pod
}

// dnsRule also names the cluster's DNS pods, because policies see an address after a Service has translated it.
func dnsRule(resolvers []netip.Addr) (rule networkingv1.NetworkPolicyEgressRule) {
	rule.To = []networkingv1.NetworkPolicyPeer{
		{NamespaceSelector: namespaceSelector(metav1.NamespaceSystem)},
		{NamespaceSelector: namespaceSelector("openshift-dns")},
		{NamespaceSelector: &metav1.LabelSelector{}, PodSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"k8s-app": "kube-dns"}}},
	}
	for _, server := range resolvers {
		rule.To = append(rule.To, ipBlock(netip.PrefixFrom(server, server.BitLen()), nil))
	}
	for _, port := range []int32{53, 5353} { // OpenShift's pods listen on the second.
		for _, protocol := range []corev1.Protocol{corev1.ProtocolUDP, corev1.ProtocolTCP} {
			rule.Ports = append(rule.Ports, networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: new(intstr.FromInt32(port))})
		}
	}
	return rule
}

func namespaceSelector(namespace string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}
}

// ipBlock opens a range, except for those closed ranges that are strictly inside it.
func ipBlock(open netip.Prefix, closed []netip.Prefix) networkingv1.NetworkPolicyPeer {
	block := &networkingv1.IPBlock{CIDR: open.String()}
	for _, prefix := range closed {
		if prefix.Bits() > open.Bits() && open.Contains(prefix.Addr()) {
			block.Except = append(block.Except, prefix.String())
		}
	}
	return networkingv1.NetworkPolicyPeer{IPBlock: block}
}

// withNAT64 adds the form that each IPv4 range has under the well-known prefix.
func withNAT64(ranges []netip.Prefix) []netip.Prefix {
	for _, prefix := range ranges {
		if prefix.Addr().Is4() {
			mapped := [16]byte{1: 0x64, 2: 0xff, 3: 0x9b}
			copy(mapped[12:], prefix.Addr().AsSlice())
			ranges = append(ranges, netip.PrefixFrom(netip.AddrFrom16(mapped), 96+prefix.Bits()))
		}
	}
	return ranges
}
