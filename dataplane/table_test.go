package dataplane

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"

	"github.com/warren-rde/warren/internal/proxyconfig"
)

func hostTo(cluster string, domains ...string) *proxyconfig.VirtualHost {
	return &proxyconfig.VirtualHost{Routes: "hosts", Domains: domains, Paths: []proxyconfig.Path{
		{Match: "/exact", Target: proxyconfig.Target{Cluster: cluster + "-exact"}},
		{Match: "/", Prefix: true, Target: proxyconfig.Target{Cluster: cluster}},
	}}
}

func testTable() *table {
	t := newTable(nil)
	t.apply(proxyconfig.Change{VirtualHosts: map[string]*proxyconfig.VirtualHost{
		"any": hostTo("any", "*", "warren.dev.example.com"),
		"sub": hostTo("sub", "*.dev.example.com"),
		"web": hostTo("web", "web.studio.dev.example.com"),
	}}, true)
	return t
}

func TestRoute(t *testing.T) {
	table := testTable()
	for _, c := range []struct{ host, path, want string }{
		{"web.studio.dev.example.com", "/", "web"},
		{"WEB.Studio.dev.example.com.:8443", "/exact/not", "web"},
		{"web.studio.dev.example.com", "/exact", "web-exact"},
		{"x.web.studio.dev.example.com", "/", "sub"},
		{strings.Repeat("a.", 20000) + "dev.example.com", "/", "sub"},
		{"warren.dev.example.com", "/", "any"},
		{"dev.example.com", "/", "any"},
		{"evildev.example.com", "/", "any"},
		{"[::1]:8080", "/", "any"},
		{"", "/", "any"},
		{"web.studio.dev.example.com", "", ""},
	} {
		if got := table.route("hosts", c.host, c.path).Cluster; got != c.want {
			t.Errorf("%.40q %q leads to %q, want %q", c.host, c.path, got, c.want)
		}
	}
}

func TestDomainPassesBetweenVirtualHostsInOneChange(t *testing.T) {
	for range 20 { // The order within a change is a map's.
		table := testTable()
		table.apply(proxyconfig.Change{VirtualHosts: map[string]*proxyconfig.VirtualHost{
			"web": nil, "heir": hostTo("heir", "web.studio.dev.example.com"),
		}}, false)
		if got := table.route("hosts", "web.studio.dev.example.com", "/").Cluster; got != "heir" {
			t.Fatalf("it leads to %q", got)
		}
	}
}

func FuzzRoute(f *testing.F) {
	f.Add("web.studio.dev.example.com.:80")
	f.Add("..:[")
	table := testTable()
	f.Fuzz(func(t *testing.T, host string) {
		got := table.route("hosts", host, "/").Cluster
		if got == "" || got == "web" && !strings.Contains(strings.ToLower(host), "web.studio.dev.example.com") {
			t.Errorf("%q leads to %q", host, got)
		}
	})
}

func TestExtraCertificateServesOnlyItsOwnNames(t *testing.T) {
	naming := func(names ...string) *proxyconfig.Secret {
		return &proxyconfig.Secret{Certificate: &tls.Certificate{Leaf: &x509.Certificate{DNSNames: names}}}
	}
	public, internal := naming("*.example.com"), naming("warren.ns.svc", "warren.example.com")
	table := newTable(nil)
	table.apply(proxyconfig.Change{Secrets: map[string]*proxyconfig.Secret{"public": public, "internal": internal}}, true)
	config := table.tlsConfig(&proxyconfig.Listener{Certificate: "public", ExtraCertificate: "internal"})
	for name, want := range map[string]*proxyconfig.Secret{"warren.ns.svc": internal, "warren.example.com": public, "other.test": public, "": public} {
		if got, err := config.GetCertificate(&tls.ClientHelloInfo{ServerName: name}); err != nil || got != want.Certificate {
			t.Errorf("%q got the wrong certificate (%v)", name, err)
		}
	}
}
