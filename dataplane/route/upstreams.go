package route

import (
	"cmp"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/routing"
)

// defaultConnectTimeout is the same as Envoy's.
const defaultConnectTimeout = 5 * time.Second

// Upstreams are the clusters of a foreign xDS server. The gateway dials their endpoints itself.
type Upstreams struct {
	mu        sync.RWMutex
	clusters  map[string]*upstream
	endpoints map[string][]routing.Endpoint
}

type upstream struct {
	*proxyconfig.Cluster
	picks atomic.Uint64
}

// NewUpstreams returns Upstreams without clusters.
func NewUpstreams() *Upstreams {
	return &Upstreams{clusters: map[string]*upstream{}, endpoints: map[string][]routing.Endpoint{}}
}

// Add takes the clusters and endpoints that a change adds or updates.
func (u *Upstreams) Add(change proxyconfig.Change) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for name, cluster := range change.Clusters {
		if cluster != nil {
			u.clusters[name] = &upstream{Cluster: cluster}
		}
	}
	for name, endpoints := range change.Endpoints {
		if endpoints != nil {
			u.endpoints[name] = endpoints.List
		}
	}
}

// Remove forgets the clusters and endpoints that a change removes.
func (u *Upstreams) Remove(change proxyconfig.Change) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for name, cluster := range change.Clusters {
		if cluster == nil {
			delete(u.clusters, name)
		}
	}
	for name, endpoints := range change.Endpoints {
		if endpoints == nil {
			delete(u.endpoints, name)
		}
	}
}

// Pick returns a cluster's endpoints in turn, and how long connecting may take. It returns
// false if there are none.
func (u *Upstreams) Pick(name string) (_ netip.AddrPort, timeout time.Duration, ok bool) {
	u.mu.RLock()
	defer u.mu.RUnlock()
	cluster := u.clusters[name]
	if cluster == nil {
		return netip.AddrPort{}, 0, false
	}
	list := cluster.Static
	if cluster.Endpoints != "" {
		list = u.endpoints[cluster.Endpoints]
	}
	if len(list) == 0 {
		return netip.AddrPort{}, 0, false
	}
	return list[cluster.picks.Add(1)%uint64(len(list))].Address, cmp.Or(cluster.ConnectTimeout, defaultConnectTimeout), true
}
