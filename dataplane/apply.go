package dataplane

import (
	"errors"
	"fmt"
	"os"

	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/proxyconfig"
)

// apply gives each stage its part of a change of configuration. Calls do not overlap.
func (g *Gateway) apply(change proxyconfig.Change) {
	if g.upstreams != nil {
		g.applyForeign(change)
	} else if err := g.applyWarren(change); err != nil && !g.self.Configured.Load() {
		advice := "choose another with --http-port or --https-port"
		if errors.Is(err, os.ErrPermission) {
			advice = `allow it with "setcap cap_net_bind_service=+ep" on warrend, or ` + advice
		}
		g.self.Stop(fmt.Errorf("%w; %s", err, advice))
		return
	}
	g.self.Configured.Store(true)
}

// applyWarren opens ports last, so that an open port has all that it needs. It fails if it
// cannot open one for HTTP or HTTPS.
func (g *Gateway) applyWarren(change proxyconfig.Change) error {
	for id, cluster := range change.Clusters {
		var policy *route.Policy
		if cluster != nil && cluster.Workload != nil {
			policy = route.NewPolicy(cluster.Workload)
		}
		g.setWorkload(id, policy)
	}
	for id, endpoints := range change.Endpoints {
		if w, ok := g.workloads.get(id); ok && endpoints != nil {
			w.sessions.SetEndpoints(endpoints.List)
		}
	}
	g.secrets.Apply(change.Secrets)
	g.routes.Apply(change)
	if secret := change.Secrets[proxyconfig.UserTokensSecret]; secret != nil {
		g.authorizer.SetUserTokens(secret.UserTokens)
		for _, w := range g.workloads.all() {
			w.access.Recheck()
		}
		g.listeners.CloseRevokedEnvoys()
	}
	if gateways := change.Endpoints[proxyconfig.GatewaysCluster]; gateways != nil {
		g.mesh.SetGateways(gateways.List)
	}
	return g.listeners.Apply(change.Listeners)
}

// applyForeign adds clusters before the routes to them, and removes them afterwards.
func (g *Gateway) applyForeign(change proxyconfig.Change) {
	g.upstreams.Add(change)
	g.secrets.Apply(change.Secrets)
	g.routes.Apply(change)
	_ = g.listeners.Apply(change.Listeners) // Each failure is logged, and tried again.
	g.upstreams.Remove(change)
}

// setWorkload creates, updates or replaces a workload. With a nil policy it removes it.
func (g *Gateway) setWorkload(id string, policy *route.Policy) {
	old, exists := g.workloads.get(id)
	var next workload
	switch {
	case policy == nil:
	case exists && old.sessions.UID() == policy.GetUid():
		next = old
		next.setPolicy(policy)
	default:
		pools := g.http.NewPools()
		next = workload{g.authorizer.NewWorkload(policy), g.agents.NewWorkload(id, policy, pools.RetireAll), pools}
	}
	if exists && next != old {
		endpoints := old.remove()
		if policy != nil {
			// Endpoints belong to the name, and xDS will not send them again.
			next.sessions.SetEndpoints(endpoints)
		}
	}
	g.workloads.set(id, next)
	g.agents.Reindex(old.sessions, next.sessions)
}
