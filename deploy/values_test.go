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
		{with(`domian: example.com`), "domian"},
		{with(`gateway: {replica: 3}`), "replica"},
		{with(`gateway: {replicas: 0}`), "replicas"},
		{with(`image: {tag: 1.10}`), "tag"},
		{with(`image: {repository: "warren:1"}`), "repository"},
		{with(`domain: "*.example.com"`), "domain"},
		{with(`domain: "example.com\n- --pprof"`), "domain"},
		{with(`domain: 192.0.2.1`), "must be a DNS name"},
		{with(`publicURL: https://example.com/warren`), "publicURL"},
		{with(`publicURL: https://example.com:70000`), "within 1-65535"},
		{with(`publicURL: https://example.com:0`), "within 1-65535"},
		{with(`publicURL: https://example..com`), "a scheme, a host and perhaps a port"},
		{with(`domain: example.com.`), "must be a DNS name"},
		{with(`publicService: {host: "example.com:22"}`), "without a port"},
		{with(`tcpPorts: 3000-2000`), "rising range"},
		{with(`tcpPorts: 2000-70000`), "rising range"},
		{with(`trustedProxies: [10.0.0.256/8]`), "not a CIDR"},
		{with(`pods: {annotations: {port: 9901}}`), "annotations"},
		{with(`workspaces: {podDefaults: {nodeSelector: {a: b}}}`), "nodeSelector"},
		{with(`sleep: {wakeTimeoutSeconds: 0}`), "wakeTimeoutSeconds"},
		{with(`sleep: {wakeTimeoutSeconds: 5m}`), "wakeTimeoutSeconds"},
		{with(`tls: {secretName: a, issuerRef: {name: b}}`), "not both"},
		{with(`tls: {issuerRef: {kind: ClusterIssuer}}`), "name"},
		{with(`{tls: {issuerRef: {name: b}}, publicURL: "https://192.0.2.1"}`), "must be a DNS name"},
		{with(`oidc: {adminGroups: [ops]}`), "oidc.adminGroups needs oidc.issuer"},
		{with(`oidc: {issuer: "https://login.example.com"}`), "needs oidc.clientID"},
		{with(`oidc: {issuer: "http://login.example.com", clientID: a}`), "issuer"},
		{with(`{oidc: {issuer: "https://login.example.com", clientID: a}, publicURL: "http://example.com"}`), "must start with https://"},
		{with(`proxyProtocol: true`), "needs trustedProxies"},
		{with(`ingress: {enabled: true}`), "needs trustedProxies"},
		{with(`{` + ingress + `}`), "set publicService.host"},
		{with(`{` + ingress + `, proxyProtocol: true}`), "sends no PROXY header"},
		{with(`{` + ingress + `, publicURL: "http://example.com"}`), "must start with https://"},
		{with(`publicService: {type: NodePort, sourceRanges: [10.0.0.0/8]}`), "sourceRanges needs publicService.type LoadBalancer"},
		{with(`networkPolicy: {adminFrom: [{}]}`), "adminFrom"},
		{with(`networkPolicy: {enabled: false, adminFrom: [{podSelector: {}}]}`), "needs networkPolicy.enabled"},
		{with(`gateway: {extraArgs: [--drain-timeout=1h]}`), "gateway.extraArgs has --drain-timeout, which the chart sets"},
		{with(`controlPlane: {extraArgs: [--kubernetes=false]}`), "controlPlane.extraArgs has --kubernetes"},
		{with(`gateway: {extraArgs: ["--access-log -"]}`), "extraArgs"},
		{with(`node: {keepAwake: true}`), "needs node.enabled"},
		{with(`node: {enabled: true, adminBind: 192.0.2.1}`), "adminBind"},
		{with(`node: {enabled: true, adminPort: 0}`), "adminPort"},
		{with(`node: {enabled: true, etcdFrom: [10.0.0.256/8]}`), "not a CIDR"},
		{with(`{node: {enabled: true, etcdFrom: [10.0.0.0/8]}, networkPolicy: {enabled: false}}`), "needs networkPolicy.enabled"},
		{with(`node: {enabled: true, extraArgs: [--admin-port=1]}`), "node.extraArgs has --admin-port"},
		{with(`monitoring: {alerts: true, withoutAlerts: [WarrenDwon]}`), "has WarrenDwon, which is none of: WarrenDown"},
		{with(`monitoring: {withoutAlerts: [WarrenDown]}`), "needs monitoring.alerts"},
		{with(`monitoring: {dashboardLabels: {grafana_dashboard: 1}}`), "dashboardLabels"},
		{with(`etcd: {members: 2}`), "members"},
		{with(`etcd: {external: {caSecret: ca}}`), "needs etcd.external.endpoints"},
		{with(`etcd: {members: 3, external: {endpoints: ["https://a:2379"]}}`), "runs no etcd"},
		{with(`etcd: {external: {endpoints: ["https://a:2379", "http://b:2379"]}}`), "all https://"},
		{with(`etcd: {external: {endpoints: ["http://a:2379"], caSecret: ca}}`), "need https://"},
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
		controlPlane := with(values).render(t).pods(t)["controlplane"]
		if got := flagOf(controlPlane, "--wake-timeout") + " " + flagOf(controlPlane, "--sleep-dry-run"); got != want {
			t.Errorf("%q: got %s, want %s", values, got, want)
		}
	}
}

func TestSignInValues(t *testing.T) {
	t.Parallel()
	signIn := variants["sign-in"].values
	for values, want := range map[string]string{"": "", signIn: "owner", signIn + "\ndefaultTCPAccess: public": "public"} {
		if got := flagOf(with(values).render(t).pods(t)["controlplane"], "--default-tcp-access"); got != want {
			t.Errorf("%q: TCP services are %s, want %s", values, got, want)
		}
	}
	// Kubernetes turns $$ into $, and the flag is read as CSV.
	if got, want := flagOf(with(signIn).render(t).pods(t)["controlplane"], "--oidc-allowed-groups"), `"CN=a, ""b"" $$(c)"`; got != want {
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
		all := with(variants["ingress"].values + fmt.Sprintf("\ndomain: example.com\npublicURL: %q", publicURL)).render(t)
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
	before := with("").render(t).pods(t)
	after := with(`publicService: {quic: false}`).render(t).pods(t)
	for _, component := range []string{"controlplane", "gateway", "etcd"} {
		if replaced := !cmp.Equal(before[component], after[component]); replaced != (component == "controlplane") {
			t.Errorf("%s replaced: %v", component, replaced)
		}
	}
}

func TestExtraArgsStayText(t *testing.T) {
	t.Parallel()
	pod := with(`gateway: {extraArgs: ['--name=$(POD_IP): "a" #b']}`).render(t).pods(t)["gateway"]
	// Kubernetes turns $$ into $, and would fill in $(POD_IP).
	if got, want := flagOf(pod, "--name"), `$$(POD_IP): "a" #b`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
