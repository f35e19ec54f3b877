package kube

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
)

// allows reads a rule as a network plugin would. Nothing is dialled.
func allows(rule networkingv1.NetworkPolicyEgressRule, address string) bool {
	has := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(netip.MustParseAddr(address)) }
	return slices.ContainsFunc(rule.To, func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.IPBlock != nil && has(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, has)
	})
}

func TestEgress(t *testing.T) {
	const always = "169.254.1.1 fe80::1 64:ff9b::a00:1 203.0.113.1 "
	for _, c := range []struct{ flag, annotation, open, closed string }{
		{"", "", "203.0.113.2 2001:db8::1 64:ff9b::cb00:7102", always + "10.1.0.1 172.31.0.1 192.168.0.1 100.64.0.1 fd00::1"},
		{"10.0.0.0/8", "192.168.1.0/24, 172.16.0.9", "10.1.0.1 192.168.1.1 172.16.0.9", always + "10.0.0.1 192.168.2.1"},
		{"0.0.0.0/0", "", "10.1.0.1", always + "10.0.0.1"},
		{"169.254.169.0/24", "fd00:ec2::/64", "169.254.169.123 fd00:ec2::123", always + "169.254.169.254 fd00:ec2::254"},
		{"", "10.0.0.1/32", "10.0.0.1", always},
	} {
		config := testConfig()
		config.Resolvers, config.AllowEgress = []netip.Addr{netip.MustParseAddr("10.96.0.10")}, runtime.Prefixes(strings.Fields(c.flag)...)
		agent := studio(t, `podTemplate: {metadata: {annotations: {`+runtime.EgressAnnotation+`: "`+c.annotation+`"}}}`)
		rules := must.Get(config.egress(agent, runtime.Prefixes("10.0.0.1/32", "203.0.113.1/32")))(t)
		if !allows(rules[0], "10.96.0.10") || allows(rules[0], "10.96.0.11") || len(rules[0].Ports) == 0 {
			t.Errorf("the rule for DNS is %v", rules[0])
		}
		for _, address := range strings.Fields(c.open + " " + c.closed) {
			if got := allows(rules[1], address); got != slices.Contains(strings.Fields(c.open), address) {
				t.Errorf("with %q and %q, %s is open: %t", c.flag, c.annotation, address, got)
			}
		}
	}
	rules, err := testConfig().egress(studio(t, `podTemplate: {metadata: {annotations: {`+runtime.EgressAnnotation+`: "10.0.0.0/33"}}}`), nil)
	if err == nil || !strings.Contains(err.Error(), "10.0.0.0/33") || allows(rules[1], "10.0.0.1") {
		t.Errorf("a bad annotation gives %v", err)
	}
}

func TestReservedUse(t *testing.T) {
	pod := func(spec string) string { return "podTemplate: {spec: {" + spec + "}}" }
	container := func(fields string) string { return pod("initContainers: [{name: a, image: a, " + fields + "}]") }
	config := testConfig()
	config.ReservedSecrets = []string{"site-tls"}
	for changes, refused := range map[string]bool{
		"":                        false,
		"authSecret: warren-mine": false,
		pod("serviceAccountName: builder, imagePullSecrets: [{name: site-tls}]"): false,
		container("env: [{name: warren-keys, value: warren-keys}]"):              false,

		pod("hostPID: true"): true,
		pod("volumes: [{name: v, hostPath: {path: /var/lib/kubelet}}]"):                                       true,
		container("securityContext: {privileged: true}"):                                                      true,
		"authSecret: warren-join":                                                                             true,
		pod("serviceAccountName: warren-controlplane"):                                                        true,
		pod("serviceAccount: warren-cleanup"):                                                                 true,
		pod("volumes: [{name: v, secret: {secretName: warren-keys}}]"):                                        true,
		pod("volumes: [{name: v, projected: {sources: [{secret: {name: site-tls}}]}}]"):                       true,
		pod("volumes: [{name: v, csi: {driver: d, nodePublishSecretRef: {name: warren-etcd}}}]"):              true,
		pod("volumes: [{name: v, persistentVolumeClaim: {claimName: data-warren-etcd-0}}]"):                   true,
		container("envFrom: [{secretRef: {name: warren-admin}}]"):                                             true,
		container("env: [{name: A, valueFrom: {secretKeyRef: {name: warren-tokens-1, key: tokens.json}}}]"):   true,
		"podTemplate: {metadata: {labels: {" + instanceLabel + ": warren, " + componentLabel + ": gateway}}}": true,
	} {
		agent := studio(t, changes)
		if p := config.reservedUse(agent); p != nil {
			t.Errorf("%s in another namespace: %v", changes, p)
		}
		agent.Namespace = config.Installation.Namespace
		if p := config.reservedUse(agent); (p != nil) != refused {
			t.Errorf("%s: got %v", changes, p)
		}
	}
}

type emptyCache struct{ client.Reader }

func (emptyCache) Get(_ context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

func TestRefusalHidesNoFailure(t *testing.T) {
	failure, reported := errors.New("no answer"), ""
	o := &operator{Config: testConfig(), cached: emptyCache{}}
	o.AdmitToken = func(context.Context, *crds.RDEAgent, string) error { return failure }
	o.Report = func(_ types.UID, kind string, c *metav1.Condition) { reported = kind + " " + c.Reason }
	agent := studio(t, "authSecret: warren-join")
	agent.Namespace = o.Installation.Namespace

	_, err := o.Ensure(t.Context(), runtime.Workload{Agent: agent})
	if !errors.Is(err, failure) || runtime.ProblemIn(err) != nil || reported != "PodReady Rejected" {
		t.Errorf("got the error %v and the condition %q", err, reported)
	}
}
