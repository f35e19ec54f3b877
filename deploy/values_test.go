//go:build e2e

package deploy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

func TestLintAndSameOutputTwice(t *testing.T) {
	t.Parallel()
	for name, in := range variants {
		t.Run(name, func(t *testing.T) {
			if _, err := run(in.values, "helm", "lint", "--strict", chart, "--values", "-"); err != nil {
				t.Error(err)
			}
			first, err := in.template()
			if err != nil {
				t.Fatal(err)
			}
			second, _ := in.helmTemplate()
			if diff := cmp.Diff(first, second); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	t.Parallel()
	const ingress = "ingress: {enabled: true}, trustedProxies: [10.0.0.0/8]"
	for _, test := range []struct {
		install
		want string
	}{
		{install{"1st", "rde", ""}, "must start with a letter"},
		{install{"warren.prod", "rde", ""}, "have no dots"},
		{install{strings.Repeat("r", 48), "rde", ""}, "at most 47"},
		{withValues(`domian: example.com`), "domian"},
		{withValues(`gateway: {replica: 3}`), "replica"},
		{withValues(`gateway: {replicas: 0}`), "replicas"},
		{withValues(`image: {tag: 1.10}`), "tag"},
		{withValues(`image: {repository: "warren:1"}`), "repository"},
		{withValues(`domain: "*.example.com"`), "domain"},
		{withValues(`domain: "example.com\n- --pprof"`), "domain"},
		{withValues(`domain: 192.0.2.1`), "must be a DNS name"},
		{withValues(`publicURL: https://example.com/warren`), "publicURL"},
		{withValues(`publicURL: https://example.com:70000`), "within 1-65535"},
		{withValues(`publicURL: https://example.com:0`), "within 1-65535"},
		{withValues(`publicURL: https://example..com`), "a scheme, a host and perhaps a port"},
		{withValues(`domain: example.com.`), "must be a DNS name"},
		{withValues(`publicService: {host: "example.com:22"}`), "without a port"},
		{withValues(`tcpPorts: 3000-2000`), "rising range"},
		{withValues(`tcpPorts: 2000-70000`), "rising range"},
		{withValues(`trustedProxies: [10.0.0.256/8]`), "not a CIDR"},
		{withValues(`pods: {annotations: {port: 9901}}`), "annotations"},
		{withValues(`workspaces: {podDefaults: {nodeSelector: {a: b}}}`), "nodeSelector"},
		{withValues(`sleep: {wakeTimeoutSeconds: 0}`), "wakeTimeoutSeconds"},
		{withValues(`sleep: {wakeTimeoutSeconds: 5m}`), "wakeTimeoutSeconds"},
		{withValues(`tls: {secretName: a, issuerRef: {name: b}}`), "not both"},
		{withValues(`tls: {issuerRef: {kind: ClusterIssuer}}`), "name"},
		{withValues(`{tls: {issuerRef: {name: b}}, publicURL: "https://192.0.2.1"}`), "must be a DNS name"},
		{withValues(`oidc: {adminGroups: [ops]}`), "oidc.adminGroups needs oidc.issuer"},
		{withValues(`oidc: {issuer: "https://login.example.com"}`), "needs oidc.clientID"},
		{withValues(`oidc: {issuer: "http://login.example.com", clientID: a}`), "issuer"},
		{withValues(`{oidc: {issuer: "https://login.example.com", clientID: a}, publicURL: "http://example.com"}`), "must start with https://"},
		{withValues(`proxyProtocol: true`), "needs trustedProxies"},
		{withValues(`ingress: {enabled: true}`), "needs trustedProxies"},
		{withValues(`{` + ingress + `}`), "set publicService.host"},
		{withValues(`{` + ingress + `, proxyProtocol: true}`), "sends no PROXY header"},
		{withValues(`{` + ingress + `, publicURL: "http://example.com"}`), "must start with https://"},
		{withValues(`publicService: {type: NodePort, sourceRanges: [10.0.0.0/8]}`), "sourceRanges needs publicService.type LoadBalancer"},
		{withValues(`networkPolicy: {adminFrom: [{}]}`), "adminFrom"},
		{withValues(`networkPolicy: {enabled: false, adminFrom: [{podSelector: {}}]}`), "needs networkPolicy.enabled"},
		{withValues(`gateway: {extraArgs: [--drain-timeout=1h]}`), "gateway.extraArgs has --drain-timeout, which the chart sets"},
		{withValues(`controlPlane: {extraArgs: [--kubernetes=false]}`), "controlPlane.extraArgs has --kubernetes"},
		{withValues(`gateway: {extraArgs: ["--access-log -"]}`), "extraArgs"},
		{withValues(`node: {keepAwake: true}`), "needs node.enabled"},
		{withValues(`node: {enabled: true, adminBind: 192.0.2.1}`), "adminBind"},
		{withValues(`node: {enabled: true, adminPort: 0}`), "adminPort"},
		{withValues(`node: {enabled: true, etcdFrom: [10.0.0.256/8]}`), "not a CIDR"},
		{withValues(`{node: {enabled: true, etcdFrom: [10.0.0.0/8]}, networkPolicy: {enabled: false}}`), "needs networkPolicy.enabled"},
		{withValues(`node: {enabled: true, extraArgs: [--admin-port=1]}`), "node.extraArgs has --admin-port"},
		{withValues(`monitoring: {alerts: true, withoutAlerts: [WarrenDwon]}`), "has WarrenDwon, which is none of: WarrenDown"},
		{withValues(`monitoring: {withoutAlerts: [WarrenDown]}`), "needs monitoring.alerts"},
		{withValues(`monitoring: {dashboardLabels: {grafana_dashboard: 1}}`), "dashboardLabels"},
		{withValues(`etcd: {members: 2}`), "members"},
		{withValues(`etcd: {external: {caSecret: ca}}`), "needs etcd.external.endpoints"},
		{withValues(`etcd: {members: 3, external: {endpoints: ["https://a:2379"]}}`), "runs no etcd"},
		{withValues(`etcd: {external: {endpoints: ["https://a:2379", "http://b:2379"]}}`), "all https://"},
		{withValues(`etcd: {external: {endpoints: ["http://a:2379"], caSecret: ca}}`), "need https://"},
	} {
		if _, err := test.template(); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q: got %v, want an error with %q", test.install, err, test.want)
		}
	}
}

// The URLs in status are made from the public URL, so something must listen there.
func TestPublicURLLeadsToGateways(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"defaults":          "http://localhost:8080 TCP/443>8443 UDP/443>8443",
		"load balancer":     "https://dev.example.com TCP/443>8443",
		"balancer ends TLS": "https://dev.example.com TCP/443>8080",
		"node port":         "https://dev.example.com:30443 TCP/30443>8443@30443 UDP/30443>8443@30443",
		"ingress":           "https://warren.example.org TCP/443>8443 UDP/443>8443",
	} {
		all := variants[name].render(t)
		controlPlane := all.pods(t)["controlplane"]
		got := flagOf(controlPlane, "--public-url")
		for _, port := range find[corev1.Service](t, all, "Service", "warren-public").Spec.Ports {
			got += fmt.Sprintf(" %s/%d>%d", port.Protocol, port.Port, port.TargetPort.IntVal)
			if port.NodePort != 0 {
				got += fmt.Sprint("@", port.NodePort)
			}
			if !slices.Contains(strings.Split(flagOf(controlPlane, "--reserved-ports"), ","), fmt.Sprint(port.Port)) {
				t.Errorf("%s: a TCP service could be given port %d", name, port.Port)
			}
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestSleepValues(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{"": "300s false", `sleep: {wakeTimeoutSeconds: 900, dryRun: true}`: "900s true"} {
		controlPlane := withValues(values).render(t).pods(t)["controlplane"]
		if got := flagOf(controlPlane, "--wake-timeout") + " " + flagOf(controlPlane, "--sleep-dry-run"); got != want {
			t.Errorf("%q: got %s, want %s", values, got, want)
		}
	}
}

func TestSignInValues(t *testing.T) {
	t.Parallel()
	signIn := variants["sign-in"].values
	for values, want := range map[string]string{"": "", signIn: "owner", signIn + "\ndefaultTCPAccess: public": "public"} {
		if got := flagOf(withValues(values).render(t).pods(t)["controlplane"], "--default-tcp-access"); got != want {
			t.Errorf("%q: TCP services are %s, want %s", values, got, want)
		}
	}
	// Kubernetes turns $$ into $, and the flag is read as CSV.
	if got, want := flagOf(withValues(signIn).render(t).pods(t)["controlplane"], "--oidc-allowed-groups"), `"CN=a, ""b"" $$(c)"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestIngressHosts(t *testing.T) {
	t.Parallel()
	for publicURL, want := range map[string][]string{
		"":                           {"example.com", "*.example.com"},
		"https://warren.example.com": {"example.com", "*.example.com"},
		"https://warren.example.org": {"example.com", "*.example.com", "warren.example.org"},
	} {
		all := withValues(variants["ingress"].values + fmt.Sprintf("\ndomain: example.com\npublicURL: %q", publicURL)).render(t)
		spec := find[networkingv1.Ingress](t, all, "Ingress", "warren-gateway").Spec
		var routed []string
		for _, rule := range spec.Rules {
			routed = append(routed, rule.Host)
		}
		if !slices.Equal(routed, want) || !slices.Equal(spec.TLS[0].Hosts, want) {
			t.Errorf("%q: routes %v with TLS for %v, want %v", publicURL, routed, spec.TLS[0].Hosts, want)
		}
	}
}

func TestGatewaysGetTimeToDrain(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"defaults", "tuned"} {
		pod := variants[name].render(t).pods(t)["gateway"]
		drain, err := time.ParseDuration(flagOf(pod, "--drain-delay") + flagOf(pod, "--drain-timeout"))
		if grace := time.Duration(*pod.Spec.TerminationGracePeriodSeconds) * time.Second; err != nil || grace <= drain {
			t.Errorf("%s: killed after %v, but drains for %v (%v)", name, grace, drain, err)
		}
	}
}

func TestNewConfigurationReplacesOnlyControlPlanes(t *testing.T) {
	t.Parallel()
	before := withValues("").render(t).pods(t)
	after := withValues(`publicService: {quic: false}`).render(t).pods(t)
	for _, component := range []string{"controlplane", "gateway", "etcd"} {
		if replaced := !cmp.Equal(before[component], after[component]); replaced != (component == "controlplane") {
			t.Errorf("%s replaced: %v", component, replaced)
		}
	}
}

func TestExtraArgsStayText(t *testing.T) {
	t.Parallel()
	pod := withValues(`gateway: {extraArgs: ['--name=$(POD_IP): "a" #b']}`).render(t).pods(t)["gateway"]
	// Kubernetes turns $$ into $, and would fill in $(POD_IP).
	if got, want := flagOf(pod, "--name"), `$$(POD_IP): "a" #b`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
