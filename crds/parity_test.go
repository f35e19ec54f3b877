//go:build e2e

package crds_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/manifest"
	"github.com/warren-rde/warren/test/must"
)

// A verdict holds the errors that Warren and Kubernetes give for one manifest.
type verdict struct {
	warren, kubernetes error
	// controlPlane is the control plane's error for the object that Kubernetes accepted.
	controlPlane error
}

func (v verdict) String() string {
	return fmt.Sprintf("\n\twarren: %.300v\n\tKubernetes: %.600v\n\tcontrol plane: %.300v", v.warren, v.kubernetes, v.controlPlane)
}

func (v verdict) accepted() bool {
	return v.warren == nil && v.kubernetes == nil && v.controlPlane == nil
}
func (v verdict) refused() bool { return v.warren != nil && v.kubernetes != nil }

func (s apiServer) judge(t *testing.T, document string) (v verdict) {
	t.Helper()
	objects, err := manifest.Read([]string{"-"}, strings.NewReader(document), crds.DefaultNamespace)
	v.warren = err
	stored, err := s.dryRun(t, document)
	if v.kubernetes = err; err != nil {
		return v
	}
	agent := new(crds.RDEAgent)
	if v.controlPlane = json.Unmarshal(stored, agent); v.controlPlane == nil {
		agent.Default()
		v.controlPlane = agent.Validate().ToAggregate()
	}
	if v.warren == nil {
		// This is what warren apply has the control plane write.
		if _, err := s.dryRun(t, string(must.Get(json.Marshal(objects[0].RDEAgent))(t))); err != nil {
			t.Errorf("%.300s\nis refused with its defaults: %v", document, err)
		}
	}
	return v
}

const base = "owner: alice, localTarget: 'localhost:22', "

func service(fields string) string { return "owner: alice, services: [{" + fields + "}]" }
func tcp(fields string) string     { return service("name: a, port: 1, protocol: TCP, " + fields) }
func volume(fields string) string  { return base + "storage: [{name: a, " + fields + "}]" }
func container(fields string) string {
	return base + "workloadContainer: {image: a, " + fields + "}"
}

// list returns a YAML list of n items, in which # is each one's number.
func list(n int, item string) string {
	var items []string
	for i := range n {
		items = append(items, strings.ReplaceAll(item, "#", fmt.Sprint(i+1)))
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func text(n int) string { return strings.Repeat("a", n) }

func (s apiServer) testParity(t *testing.T) {
	t.Run("accepted", s.testAccepted)
	t.Run("refused", s.testRefused)
	t.Run("differences", s.testDifferences)
	t.Run("mutations", s.testMutations)
}

func (s apiServer) testAccepted(t *testing.T) {
	for _, spec := range []string{
		service("name: a, port: 65535, protocol: tcp, externalPort: 1"),
		service("name: a, port: 53, protocol: udp, externalPort: 53}, {name: b, port: 53, protocol: TCP, externalPort: 53"),
		service("name: a, port: 1, protocol: Http, externalPort: 0, appProtocol: h2c, rewriteHost: yes"),
		tcp("access: '', appProtocol: '', rewriteHost: false, sharedWith: [], allowFrom: null"),
		tcp("allowFrom: [10.0.0.1, 10.1.2.3/8, '::/0', '2001:DB8::1', '::ffff:192.0.2.0/120']"),
		tcp("sharedWith: [bob@example.com, Zoë Müller, 李]"),
		base + "ttl: 3600", base + "ttl: '3600'", base + "ttl: 0", base + "ttl: 1d", base + "ttl: 1d12h30m1.5s",
		base + "ttl: 2147483647", base + "ttl: 24855d3h14m7s",
		base + "services: [], serverUrl: 'ws://frp-server.kuberde.svc:80/ws', authSecret: a.b",
		base + "quietBelow: 4Ki, busyAbove: 0.5",
		base + `sshPublicKeys: ["ssh-ed25519 AAAA a@b\n"]`,
		container("resources: {limits: {cpu: 0.5, memory: 1Gi, nvidia.com/gpu: 1}}, ports: [{containerPort: 22}]"),
		container("env: [{name: A, value: b}, {name: A, value: c}], readinessProbe: {tcpSocket: {port: ssh}}"),
		base + "podTemplate: {metadata: {creationTimestamp: null, labels: {a: b}}, spec: {volumes: [{name: a, secret: {defaultMode: 0400}}]}}",
		service("name: a, protocol: ssh, port: 0, access: authenticated"),
		base + "sleepMode: freeze, stopAfter: 0, autoPorts: 32",
		container("") + ", setup: {}, build: {}",
		base + "storage: [{name: a, size: 1}, {name: b, size: 1, mountPath: ''}, {name: c, size: 1, mountPath: /}], podTemplate: {}",

		// The largest objects must stay within the API server's budget for rules.
		"owner: " + text(254) + ", services: " + list(64, "{name: s#, port: 1, protocol: TCP, externalPort: #}"),
		"owner: a, services: " + list(64, "{name: s#, port: 1, protocol: TCP, sharedWith: "+list(256, "b")+", allowFrom: "+list(256, "192.168.100.100/32")+"}"),
		"owner: a, services: " + list(64, "{name: s#, port: 1, protocol: TCP, sharedWith: "+list(256, text(27))+"}"),
		"owner: a, services: " + list(7, "{name: s#, port: 1, protocol: TCP, sharedWith: "+list(256, text(254))+"}"),
		base + "sshPublicKeys: " + list(63, "a "+text(8190)),
		base + "storage: " + list(16, "{name: v#, size: 1, mountPath: /#"+text(4093)+"}"),
	} {
		if v := s.judge(t, named("studio", spec)); !v.accepted() {
			t.Errorf("%.200s%s", spec, v)
		}
	}
}

func (s apiServer) testRefused(t *testing.T) {
	// Both errors must contain the text, which names the field or the cause.
	for _, c := range []struct{ name, spec, words string }{
		{"a.b", base, "lower-case letters, digits and hyphens"},
		{text(64), base, "63"},
		{"a", "localTarget: ':22'", "spec.owner: Required"},
		{"a", "owner: alice", "list at least one"},
		{"a", base + "alias: Studio", "must be lower-case letters"},
		{"a", "owner: 'alice ', localTarget: ':22'", "must not start or end with a space"},
		{"a", `owner: "a\u200bb", localTarget: ':22'`, "only printable characters"},
		{"a", "owner: " + strings.Repeat("é", 128) + ", localTarget: ':22'", "254 bytes"},
		{"a", "owner: a, localTarget: 'example.com:22'", "must be localhost:PORT"},
		{"a", base + "services: [{name: a, port: 1, protocol: TCP}]", "cannot be combined with services"},
		{"a", base + "serverUrl: example.com", "must be a URL such as"},
		{"a", base + "authSecret: A", "the name of a Kubernetes object"},
		{"a", base + "ttl: 1w", "a duration such as 30m"},
		{"a", base + "ttl: -1", "a duration such as 30m"},
		{"a", base + "ttl: 2147483648", "shorter than 68 years"},
		{"a", base + "ttl: 24855d3h14m8s", "shorter than 68 years"},
		{"a", base + "busyAbove: -1", "spec.busyAbove"},
		{"a", base + "quietBelow: '1e-999999999'", "spec.quietBelow"},
		{"a", base + "tll: 1d", "unknown field"},
		{"a", base + "owner: bob", "owner"},
		{"a", service("name: a, prot: 1, protocol: TCP"), "spec.services[0].prot"},
		{"a", service("name: a, port: 65536, protocol: TCP"), "between 1 and 65535"},
		{"a", service("name: a, port: 1"), "protocol: Required"},
		{"a", service("name: a, port: 1, protocol: SCTP"), `supported values: "TCP", "UDP", "HTTP"`},
		{"a", service("name: a--b, port: 1, protocol: TCP"), `must not contain "--"`},
		{"a", service("name: xn, port: 1, protocol: TCP"), "Punycode"},
		{"a", service("name: a, port: 1, protocol: udp, externalPort: 9}, {name: b, port: 2, protocol: UDP, externalPort: 9"), "externalPort"},
		{"a", service("name: a, port: 1, protocol: UDP, rewriteHost: true"), "is only for HTTP services"},
		{"a", service("name: a, port: 1, protocol: HTTP, externalPort: 80"), "is only for TCP and UDP services"},
		{"a", service("name: a, port: 1, protocol: HTTP, appProtocol: h2"), `supported values: "h2c"`},
		{"a", service("name: a, protocol: TCP"), "between 1 and 65535"},
		{"a", service("name: a, port: 22, protocol: SSH"), "is not for SSH"},
		{"a", service("name: a, protocol: SSH, access: public"), "cannot be public for SSH"},
		{"a", service("name: a, protocol: SSH, externalPort: 22"), "is only for TCP and UDP services"},
		{"a", service("name: a, protocol: SSH, appProtocol: h2c"), "is only for HTTP services"},
		{"a", service("name: a, protocol: SSH, rewriteHost: true"), "is only for HTTP services"},
		{"a", base + "sleepMode: pause", `supported values: "stop", "freeze"`},
		{"a", base + "stopAfter: 1w", "a duration such as 30m"},
		{"a", base + "autoPorts: 33", "spec.autoPorts"},
		{"a", base + "setup: {}", "needs a workloadContainer"},
		{"a", base + "build: {}", "needs a workloadContainer"},
		{"a", container("") + ", setup: {home: a}", "must be an absolute path"},
		{"a", container("") + ", build: {context: /a/..}", "must be an absolute path"},
		{"a", volume("size: 1Gi"), "mountPath"},
		{"a", tcp("rewriteHost: true"), "is only for HTTP services"},
		{"a", tcp("access: all"), `supported values: "owner", "authenticated", "public"`},
		{"a", tcp("allowFrom: [office]"), "a CIDR such as"},
		{"a", tcp("allowFrom: [10.0.0.0/33]"), "a CIDR such as"},
		{"a", tcp("allowFrom: ['fe80::1%eth0']"), "allowFrom[0]"},
		{"a", tcp("allowFrom: " + list(257, "10.0.0.1")), "at most 256"},
		{"a", tcp("sharedWith: " + list(257, "b")), "at most 256"},
		{"a", "owner: a, services: " + list(65, "{name: s#, port: 1, protocol: TCP}"), "at most 64"},
		{"a", "owner: a, services: " + list(2, "{name: a, port: #, protocol: TCP}"), "Duplicate value"},
		{"a", "owner: a, services: " + list(2, "{name: s#, port: 1, protocol: TCP, externalPort: 9}"), "externalPort"},
		{"a", base + "workloadContainer: {name: a}", "image: Required"},
		{"a", container("comand: [sh]"), "spec.workloadContainer.comand"},
		{"a", container("resources: {limits: {memory: 1GB}}"), "limits.memory"},
		{"a", base + "podTemplate: {spec: {nodeSelektor: {a: b}}}", "spec.podTemplate.spec.nodeSelektor"},
		{"a", volume("size: 20GB, mountPath: /a"), "20Gi"},
		{"a", volume("size: 0Gi, mountPath: /a"), "spec.storage[0].size"},
		{"a", volume("size: 1Gi, mountPath: /a/../b"), "must be an absolute path"},
		{"a", volume("size: 1Gi, mountPath: /a}, {name: b, size: 1Gi, mountPath: /a/"), "mountPath"},
		{"a", base + "storage: " + list(17, "{name: v#, size: 1, mountPath: /v#}"), "at most 16"},
		{"a", base + "sshPublicKeys: ['-----BEGIN OPENSSH PRIVATE KEY-----']", "is a private key"},
		{"a", base + `sshPublicKeys: ["a b\nc d"]`, "one line of an authorized_keys file"},
		{"a", base + "sshPublicKeys: " + list(65, "a b"), "at most 64"},
		{"a", base + "sshPublicKeys: [a " + text(8191) + "]", "8192"},
	} {
		v := s.judge(t, named(c.name, c.spec))
		if !v.refused() || !strings.Contains(v.warren.Error(), c.words) || !strings.Contains(v.kubernetes.Error(), c.words) {
			t.Errorf("%.200s\nwant both to say %q%s", c.spec, c.words, v)
		}
	}
}

// These are the known differences.
func (s apiServer) testDifferences(t *testing.T) {
	for _, spec := range []string{
		// Warren reads a value as its field needs. Kubernetes goes by YAML's type.
		service("name: a, port: '22', protocol: TCP"),
		"owner: 1234, localTarget: ':22'",
		base + "suspended: 'true'",
		container("env: [{name: PORT, value: 8080}]"),
		// See size in generate/rules.go.
		volume("size: 1.5, mountPath: /a"),
		// Go's parser takes these for zero.
		base + "busyAbove: '.'", base + "busyAbove: '-0'",
	} {
		if v := s.judge(t, named("studio", spec)); v.warren != nil || v.kubernetes == nil {
			t.Errorf("%.200s\nwant only Kubernetes to refuse it%s", spec, v)
		}
	}

	// No rule can measure a whole object. The control plane marks it Failed.
	huge := named("huge", container("args: ["+text(512<<10)+"]"))
	if v := s.judge(t, huge); v.warren == nil || v.kubernetes != nil || v.controlPlane == nil {
		t.Errorf("want only Kubernetes to accept over 512 KiB%s", v)
	}
	must.Get(s.create(t, huge))(t)
	must.Get(s.patch(t, agentsPath+"/huge/status", "status: {phase: Failed}"))(t)

	// The client has made numbers of these before Kubernetes sees them.
	for _, spec := range []string{base + "ttl: 1e3", service("name: a, port: 0x16, protocol: TCP")} {
		if v := s.judge(t, named("studio", spec)); v.warren == nil || v.kubernetes != nil || v.controlPlane != nil {
			t.Errorf("%s\nwant only warren to refuse it%s", spec, v)
		}
	}
}
