package route

import (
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

func testTable() *Table {
	t := NewTable()
	t.Apply(proxyconfig.Change{VirtualHosts: map[string]*proxyconfig.VirtualHost{
		"any": hostTo("any", "*", "warren.dev.example.com"),
		"sub": hostTo("sub", "*.dev.example.com"),
		"web": hostTo("web", "web.studio.dev.example.com"),
	}})
	return t
}

func TestMatch(t *testing.T) {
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
		if got := table.Match("hosts", c.host, c.path).Cluster; got != c.want {
			t.Errorf("%.40q %q leads to %q, want %q", c.host, c.path, got, c.want)
		}
	}
}

func TestDomainPassesBetweenVirtualHostsInOneChange(t *testing.T) {
	for range 20 { // A change is a map, so its order is random.
		table := testTable()
		table.Apply(proxyconfig.Change{VirtualHosts: map[string]*proxyconfig.VirtualHost{
			"web": nil, "successor": hostTo("successor", "web.studio.dev.example.com"),
		}})
		if got := table.Match("hosts", "web.studio.dev.example.com", "/").Cluster; got != "successor" {
			t.Fatalf("it leads to %q", got)
		}
	}
}

func FuzzRoute(f *testing.F) {
	f.Add("web.studio.dev.example.com.:80")
	f.Add("..:[")
	table := testTable()
	f.Fuzz(func(t *testing.T, host string) {
		got := table.Match("hosts", host, "/").Cluster
		if got == "" || got == "web" && !strings.Contains(strings.ToLower(host), "web.studio.dev.example.com") {
			t.Errorf("%q leads to %q", host, got)
		}
	})
}
