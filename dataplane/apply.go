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
	if g.stages.Upstreams != nil {
		g.applyForeign(change)
	} else if err := g.applyWarren(change); err != nil && !g.stages.Configured.Load() {
		advice := "choose another with --http-port or --https-port"
		if errors.Is(err, os.ErrPermission) {
			advice = `allow it with "setcap cap_net_bind_service=+ep" on warrend, or ` + advice
		}
		g.stages.Stop(fmt.Errorf("%w; %s", err, advice))
		return
	}
	g.stages.Configured.Store(true)
}

// applyWarren opens ports last, so that an open port has all that it needs. It fails if it
// cannot open one for HTTP or HTTPS.
func (g *Gateway) applyWarren(change proxyconfig.Change) error {
	s := g.stages
	for id, cluster := range change.Clusters {
		if cluster == nil || cluster.Workload == nil {
			s.RemoveWorkload(id)
		} else {
			s.SetWorkload(id, route.NewPolicy(cluster.Workload), g.http.NewPools)
		}
	}
	for id, endpoints := range change.Endpoints {
		if w := s.Workload(id); w != nil && endpoints != nil {
			w.Sessions.SetEndpoints(endpoints.List)
		}
	}
	s.Listeners.Secrets.Apply(change.Secrets)
	s.Routes.Apply(change)
	if secret := change.Secrets[proxyconfig.UserTokensSecret]; secret != nil {
		s.Authorizer.SetUserTokens(secret.UserTokens)
		for _, w := range s.Workloads() {
			w.Access.Recheck()
			w.Sessions.Recheck()
		}
		s.Listeners.CloseRevokedEnvoys()
	}
	if gateways := change.Endpoints[proxyconfig.GatewaysCluster]; gateways != nil {
		g.mesh.SetGateways(gateways.List)
	}
	return s.Listeners.Apply(change.Listeners)
}

// applyForeign adds clusters before the routes to them, and removes them afterwards.
func (g *Gateway) applyForeign(change proxyconfig.Change) {
	s := g.stages
	s.Upstreams.Add(change)
	s.Listeners.Secrets.Apply(change.Secrets)
	s.Routes.Apply(change)
	_ = s.Listeners.Apply(change.Listeners) // Each failure is logged, and tried again.
	s.Upstreams.Remove(change)
}
