package dataplane

import (
	"crypto/sha256"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/usertoken"
)

// A table is the configuration, indexed for the questions that traffic asks. A
// change costs the same whatever its size, and touches only what it names.
type table struct {
	gateway *Gateway
	users   atomic.Pointer[usertoken.Verifier]

	mu           sync.RWMutex
	routes       map[string][]*proxyconfig.VirtualHost
	virtualHosts map[string]*proxyconfig.VirtualHost
	domains      map[domain]*proxyconfig.VirtualHost
	workloads    map[string]*workload   // by cluster
	uids         map[string]int         // how many workloads have each
	agentTokens  map[string][]*workload // by hash; RDEAgents may share an authSecret
	secrets      map[string]*proxyconfig.Secret
}

type domain struct{ routes, pattern string }

func newTable(g *Gateway) *table {
	t := &table{
		gateway:      g,
		routes:       map[string][]*proxyconfig.VirtualHost{},
		virtualHosts: map[string]*proxyconfig.VirtualHost{},
		domains:      map[domain]*proxyconfig.VirtualHost{},
		workloads:    map[string]*workload{},
		uids:         map[string]int{},
		agentTokens:  map[string][]*workload{},
		secrets:      map[string]*proxyconfig.Secret{},
	}
	t.users.Store(usertoken.NewVerifier(nil))
	return t
}

// apply takes a change. Calls do not overlap.
func (t *table) apply(change proxyconfig.Change, first bool) {
	for name, cluster := range change.Clusters {
		var policy *gatewaypb.Workload
		if cluster != nil {
			policy = cluster.Workload
		}
		t.setWorkload(name, policy, first)
	}
	for name, endpoints := range change.Endpoints {
		if w := t.workload(name); w != nil && endpoints != nil {
			w.setEndpoints(endpoints.List)
		}
	}

	t.applyRoutes(change)
	if secret := change.Secrets[proxyconfig.UserTokensSecret]; secret != nil {
		t.users.Store(usertoken.NewVerifier(secret.UserTokens))
		for _, w := range t.all() {
			w.recheckVisits()
		}
	}
}

// applyRoutes takes the routes and secrets of a change.
func (t *table) applyRoutes(change proxyconfig.Change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, routes := range change.Routes {
		t.unindex(t.routes[name]...)
		if delete(t.routes, name); routes != nil {
			t.routes[name] = routes.Hosts
			t.index(routes.Hosts...)
		}
	}
	for name, host := range change.VirtualHosts {
		if old := t.virtualHosts[name]; old != nil {
			t.unindex(old)
		}
		if delete(t.virtualHosts, name); host != nil {
			t.virtualHosts[name] = host
			t.index(host)
		}
	}
	for name, secret := range change.Secrets {
		if delete(t.secrets, name); secret != nil {
			t.secrets[name] = secret
		}
	}
}

func (t *table) setWorkload(name string, policy *gatewaypb.Workload, first bool) {
	old := t.workload(name)
	w := old
	if policy == nil {
		w = nil
	} else if old == nil || old.uid != policy.GetUid() {
		w = newWorkload(t.gateway, name, policy.GetUid(), first)
	}

	var oldHashes [][]byte
	if old != nil {
		oldHashes = old.policy.Load().GetTokenHashes()
	}
	if w != nil {
		w.setPolicy(policy)
	}
	if old != nil && old != w {
		// Endpoints belong to the name, and xDS will not send them again.
		if endpoints := old.remove(); w != nil {
			w.setEndpoints(endpoints)
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.workloads, name)
	if old != nil {
		if t.uids[old.uid]--; t.uids[old.uid] == 0 {
			delete(t.uids, old.uid)
		}
	}
	for _, hash := range oldHashes {
		others := slices.DeleteFunc(t.agentTokens[string(hash)], func(holder *workload) bool { return holder == old })
		if t.agentTokens[string(hash)] = others; len(others) == 0 {
			delete(t.agentTokens, string(hash))
		}
	}
	if w != nil {
		t.workloads[name] = w
		t.uids[w.uid]++
		for _, hash := range policy.GetTokenHashes() {
			t.agentTokens[string(hash)] = append(t.agentTokens[string(hash)], w)
		}
	}
}

func (t *table) index(hosts ...*proxyconfig.VirtualHost) {
	for _, host := range hosts {
		for _, pattern := range host.Domains {
			t.domains[domain{host.Routes, pattern}] = host
		}
	}
}

func (t *table) unindex(hosts ...*proxyconfig.VirtualHost) {
	for _, host := range hosts {
		for _, pattern := range host.Domains {
			// Another virtual host of the same change may have taken the domain already.
			if key := (domain{host.Routes, pattern}); t.domains[key] == host {
				delete(t.domains, key)
			}
		}
	}
}

// route returns where a request leads. As in Envoy, an exact domain wins, then
// the longest wildcard.
func (t *table) route(routes, hostHeader, path string) proxyconfig.Target {
	host := canonicalHost(hostHeader)
	t.mu.RLock()
	match := t.domains[domain{routes, host}]
	for dots := true; match == nil && dots; {
		pattern := "*"
		if _, host, dots = strings.Cut(host, "."); dots && len(host) < 256 {
			pattern = "*." + host
		} else if dots {
			continue
		}
		match = t.domains[domain{routes, pattern}]
	}
	t.mu.RUnlock()
	return targetOf(match, path)
}

// routeWithPort is route for a foreign server, whose domains may have a port.
func (t *table) routeWithPort(routes, hostHeader, path string) proxyconfig.Target {
	t.mu.RLock()
	match := t.domains[domain{routes, strings.ToLower(hostHeader)}]
	t.mu.RUnlock()
	if match == nil {
		return t.route(routes, hostHeader, path)
	}
	return targetOf(match, path)
}

func targetOf(match *proxyconfig.VirtualHost, path string) proxyconfig.Target {
	if match != nil {
		for _, p := range match.Paths {
			if path == p.Match || p.Prefix && strings.HasPrefix(path, p.Match) {
				return p.Target
			}
		}
	}
	return proxyconfig.Target{}
}

// hostsOf returns the host names of a workload's HTTP service.
func (t *table) hostsOf(cluster, service string) []string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if host := t.virtualHosts[proxyconfig.WarrenRoutes+"/"+service+"."+cluster]; host != nil {
		return host.Domains
	}
	return nil
}

// canonicalHost drops what does not matter in a Host header: port, case and a
// trailing dot.
func canonicalHost(host string) string {
	if strings.Contains(host, ":") {
		if name, _, err := net.SplitHostPort(host); err == nil {
			host = name
		}
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// workload returns a cluster's workload, or nil.
func (t *table) workload(cluster string) *workload {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.workloads[cluster]
}

func (t *table) hasUID(uid string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.uids[uid] > 0
}

func (t *table) all() []*workload {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.workloads))
}

// byAgentToken returns the workloads that a token belongs to, and its hash.
func (t *table) byAgentToken(token string) ([]*workload, []byte) {
	hash := sha256.Sum256([]byte(token))
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Clone(t.agentTokens[string(hash[:])]), hash[:]
}

// secret returns a secret, or an empty one.
func (t *table) secret(name string) proxyconfig.Secret {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if secret := t.secrets[name]; secret != nil {
		return *secret
	}
	return proxyconfig.Secret{}
}
