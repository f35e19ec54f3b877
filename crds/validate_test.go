package crds

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

func withSpec(t *testing.T, spec string) *RDEAgent {
	t.Helper()
	a := new(RDEAgent)
	if err := yaml.UnmarshalStrict([]byte("{metadata: {name: studio}, spec: {"+spec+"}}"), a); err != nil {
		t.Fatal(err)
	}
	a.Default()
	return a
}

func TestValidate(t *testing.T) {
	const base = "owner: alice, localTarget: 'localhost:22', "
	service := func(fields string) string { return "owner: alice, services: [{" + fields + "}]" }
	many := func(n int) string {
		var services []string
		for i := range n {
			services = append(services, fmt.Sprintf("name: s%d, port: 1, protocol: TCP", i))
		}
		return service(strings.Join(services, "}, {"))
	}
	// Each case lists the fields at fault, without "spec.".
	for _, c := range []struct{ spec, want string }{
		{base + "ttl: 1d, serverUrl: 'ws://frp-server.kuberde.svc:80/ws', authSecret: a.b, quietBelow: 4Ki, busyAbove: 500m", ""},
		{base + "workloadContainer: {image: a}, podTemplate: {spec: {nodeSelector: {a: b}}}, sshPublicKeys: [\"ssh-ed25519 AAAA\\n\"]", ""},
		{service("name: a, port: 65535, protocol: tcp, externalPort: 1, allowFrom: [10.0.0.1, '::/0']"), ""},
		{many(64), ""},
		{many(65), "services"},
		{"", "owner services"},
		{"owner: \"a\\eb\", localTarget: 'example.com:22'", "owner localTarget"},
		{"owner: 'alice ', localTarget: 'localhost:0'", "owner localTarget"},
		{base + "services: [{name: a, port: 1, protocol: TCP}]", "localTarget"},
		{base + "ttl: -1, serverUrl: example.com, busyAbove: -1, authSecret: A", "serverUrl ttl busyAbove authSecret"},
		{service("name: a--b, port: 0"), "services[0].name services[0].port services[0].protocol"},
		{service("name: xn, port: 65536, protocol: SCTP, access: all"), "services[0].name services[0].port services[0].protocol services[0].access"},
		{service("name: A, port: 1, protocol: HTTP, externalPort: 80, appProtocol: h2"), "services[0].name services[0].externalPort services[0].appProtocol"},
		{service("name: a, port: 1, protocol: TCP, externalPort: 65536, appProtocol: h2c, rewriteHost: true"), "services[0].externalPort services[0].appProtocol services[0].rewriteHost"},
		{service("name: a, port: 1, protocol: TCP, sharedWith: [''], allowFrom: ['fe80::1%eth0', 10.0.0.0/33]"), "services[0].sharedWith[0] services[0].allowFrom[0] services[0].allowFrom[1]"},
		{service("name: a, port: 1, protocol: TCP, sharedWith: [" + strings.Repeat("b, ", 257) + "]"), "services[0].sharedWith"},
		{service("name: a, port: 1, protocol: TCP, externalPort: 9}, {name: a, port: 2, protocol: TCP, externalPort: 9"), "services[1].name services[1].externalPort"},
		{base + "workloadContainer: {ports: [{containerPort: 0}]}, podTemplate: {volumes: []}", "workloadContainer.image workloadContainer.ports[0].containerPort podTemplate"},
		{base + "storage: [{name: a, size: 1Gi, mountPath: /a}, {name: a, size: 0, mountPath: /a/}, {name: b, size: 1, mountPath: b}]", "storage[1].name storage[1].size storage[1].mountPath storage[2].mountPath"},
		{base + "sshPublicKeys: [\"a b\\nc d\", '-----BEGIN OPENSSH PRIVATE KEY-----']", "sshPublicKeys[0] sshPublicKeys[1]"},
		{base + "sshUser: first.last@example.com", ""},
		{base + "sshUser: -oProxyCommand", "sshUser"},
		{base + "sshUser: \"dev\\n\"", "sshUser"},
		{base + "sshUser: '%h'", "sshUser"},
		{base + "workloadContainer: {image: " + strings.Repeat("a", maxSize) + "}", "spec"},
	} {
		var got []string
		for _, err := range withSpec(t, c.spec).Validate() {
			got = append(got, strings.TrimPrefix(err.Field, "spec."))
		}
		if !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%.150s\n got %v\nwant [%s]", c.spec, got, c.want)
		}
	}
}

func TestDefaults(t *testing.T) {
	a := withSpec(t, "services: [{name: a, port: 1, protocol: tcp}, {name: b, port: 2, protocol: Http}]")
	want := []Service{{Name: "a", Port: 1, Protocol: ProtocolTCP}, {Name: "b", Port: 2, Protocol: ProtocolHTTP, Access: AccessOwner}}
	if diff := cmp.Diff(want, a.Spec.Services); diff != "" || a.Namespace != "default" {
		t.Errorf("namespace %q, services (-want +got):\n%s", a.Namespace, diff)
	}
	if tcp, http := want[0].EffectiveAccess(AccessAuthenticated), want[1].EffectiveAccess(AccessPublic); tcp != AccessAuthenticated || http != AccessOwner {
		t.Errorf("effective access is %s for TCP and %s for HTTP", tcp, http)
	}
	got := withSpec(t, "localTarget: '[::1]:2222'").Spec.EffectiveServices()
	if diff := cmp.Diff([]Service{{Name: "default", Port: 2222, Protocol: ProtocolTCP}}, got); diff != "" {
		t.Errorf("localTarget (-want +got):\n%s", diff)
	}
}

func TestSharedWithImpliesOwnerAccess(t *testing.T) {
	for fields, want := range map[string]Access{
		"sharedWith: [bob]":                 AccessOwner,
		"sharedWith: []":                    AccessOwner,
		"sharedWith: [bob], access: public": AccessPublic,
	} {
		if got := withSpec(t, "services: [{name: a, port: 1, protocol: TCP, "+fields+"}]").Spec.Services[0].Access; got != want {
			t.Errorf("%s: access is %q, want %s", fields, got, want)
		}
	}
	if got := (Service{Protocol: ProtocolTCP, SharedWith: []string{"bob"}}).EffectiveAccess(AccessPublic); got != AccessOwner {
		t.Errorf("without defaults, access is %s", got)
	}
}

func TestAllowedPrefixes(t *testing.T) {
	got, err := Service{AllowFrom: []string{"10.1.2.3/8", "192.0.2.1", "::1", "::ffff:192.0.2.0/120"}}.AllowedPrefixes()
	if want := "[10.0.0.0/8 192.0.2.1/32 ::1/128 192.0.2.0/24]"; err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v; want %s", got, err, want)
	}
	if _, err := (Service{AllowFrom: []string{"office"}}).AllowedPrefixes(); err == nil {
		t.Error("a bad entry was skipped, which would allow everyone")
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "3600": time.Hour, "30m": 30 * time.Minute, "1d": 24 * time.Hour, "1d12h": 36 * time.Hour, "1.5h": 90 * time.Minute, "1h0m1s": 3601 * time.Second,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%s: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "-1", "-5m", "d", "1w", "5ms", "1 h", "1h30", "99999d", "99999d2000000h", "9999999999h", "99999999999999999999"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	f.Add("1d12h30m1.5s")
	f.Add("3600")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := ParseDuration(text)
		if err != nil {
			return
		}
		if want, err := time.ParseDuration(text); got < 0 || (err == nil && got != want) {
			t.Errorf("%q was read as %v", text, got)
		}
	})
}
