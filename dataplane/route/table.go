// Package route is the gateway's second stage. It indexes the configuration that came by
// xDS, and says where a request leads and what kind of request it is.
package route

import (
	"net"
	"strings"
	"sync"

	"github.com/warren-rde/warren/internal/proxyconfig"
)

// maxDomain is the longest name in DNS. Skipping longer suffixes keeps a huge Host header cheap.
const maxDomain = 255

// A Table routes HTTP requests by host and path. A change touches only what it names, so
// its cost does not grow with the table.
type Table struct {
	mu           sync.RWMutex
	routes       map[string][]*proxyconfig.VirtualHost
	virtualHosts map[string]*proxyconfig.VirtualHost
	domains      map[domain]*proxyconfig.VirtualHost
}

type domain struct{ routes, pattern string }

// NewTable returns an empty Table.
func NewTable() *Table {
	return &Table{
		routes:       map[string][]*proxyconfig.VirtualHost{},
		virtualHosts: map[string]*proxyconfig.VirtualHost{},
		domains:      map[domain]*proxyconfig.VirtualHost{},
	}
}

// Apply takes the routes and virtual hosts of a change.
func (t *Table) Apply(change proxyconfig.Change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, routes := range change.Routes {
		t.unindex(t.routes[name]...)
		delete(t.routes, name)
		if routes != nil {
			t.routes[name] = routes.Hosts
			t.index(routes.Hosts...)
		}
	}
	for name, host := range change.VirtualHosts {
		if old := t.virtualHosts[name]; old != nil {
			t.unindex(old)
		}
		delete(t.virtualHosts, name)
		if host != nil {
			t.virtualHosts[name] = host
			t.index(host)
		}
	}
}

func (t *Table) index(hosts ...*proxyconfig.VirtualHost) {
	for _, host := range hosts {
		for _, pattern := range host.Domains {
			t.domains[domain{host.Routes, pattern}] = host
		}
	}
}

func (t *Table) unindex(hosts ...*proxyconfig.VirtualHost) {
	for _, host := range hosts {
		for _, pattern := range host.Domains {
			// Another virtual host of the same change may have taken the domain already.
			if key := (domain{host.Routes, pattern}); t.domains[key] == host {
				delete(t.domains, key)
			}
		}
	}
}

// Match returns where a request leads in a route configuration, or the zero Target.
func (t *Table) Match(routes, hostHeader, path string) proxyconfig.Target {
	return matchPath(t.matchHost(routes, CanonicalHost(hostHeader)), path)
}

// MatchWithPort is Match for a foreign xDS server, whose domains may have a port.
func (t *Table) MatchWithPort(routes, hostHeader, path string) proxyconfig.Target {
	t.mu.RLock()
	match := t.domains[domain{routes, strings.ToLower(hostHeader)}]
	t.mu.RUnlock()
	if match == nil {
		return t.Match(routes, hostHeader, path)
	}
	return matchPath(match, path)
}

// matchHost prefers an exact domain and then the longest wildcard, as Envoy does.
func (t *Table) matchHost(routes, host string) *proxyconfig.VirtualHost {
	t.mu.RLock()
	defer t.mu.RUnlock()
	match := t.domains[domain{routes, host}]
	for match == nil {
		_, parent, ok := strings.Cut(host, ".")
		if !ok {
			return t.domains[domain{routes, "*"}]
		}
		if len(parent) <= maxDomain {
			match = t.domains[domain{routes, "*." + parent}]
		}
		host = parent
	}
	return match
}

func matchPath(host *proxyconfig.VirtualHost, path string) proxyconfig.Target {
	if host != nil {
		for _, p := range host.Paths {
			if path == p.Match || p.Prefix && strings.HasPrefix(path, p.Match) {
				return p.Target
			}
		}
	}
	return proxyconfig.Target{}
}

// HostsOf returns the host names of a workload's HTTP service.
func (t *Table) HostsOf(cluster, service string) []string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if host := t.virtualHosts[proxyconfig.WarrenRoutes+"/"+service+"."+cluster]; host != nil {
		return host.Domains
	}
	return nil
}

// CanonicalHost drops what does not matter in a Host header: port, case and a trailing dot.
func CanonicalHost(host string) string {
	if strings.Contains(host, ":") {
		if name, _, err := net.SplitHostPort(host); err == nil {
			host = name
		}
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}
