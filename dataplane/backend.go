package dataplane

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

// A backend is what a gateway's routes lead to: Warren's workloads, or the
// upstreams of a foreign xDS server.
type backend interface {
	start()
	// apply takes a change of configuration. An error stops the gateway.
	apply(change proxyconfig.Change, first bool) error
	serveHTTP(x *exchange, routes string) *problem
	connect(ctx context.Context, v *visit, cluster string) (passage, *problem)
	// connections counts those that no workload keeps as visits.
	connections() int
	stop()
}

// workloads is the backend of a gateway that has a control plane.
type workloads struct {
	gateway *Gateway
	api     *apiProxy
}

func (b workloads) start() {
	b.gateway.envoys = newEnvoys(b.gateway)
	b.gateway.workers.Go(b.gateway.mesh.serve)
}

// apply opens ports last: one that is open has all that it needs.
func (b workloads) apply(change proxyconfig.Change, first bool) error {
	g := b.gateway
	g.table.apply(change, first)
	if gateways := change.Endpoints[proxyconfig.GatewaysCluster]; gateways != nil {
		g.mesh.setGateways(gateways.List)
	}
	if change.Secrets[proxyconfig.UserTokensSecret] != nil {
		g.envoys.recheck()
	}
	switch err := g.ports.apply(change.Listeners); {
	case err == nil || !first:
		return nil
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("%w; allow it with \"setcap cap_net_bind_service=+ep\" on warrend, or choose another with --http-port or --https-port", err)
	default:
		return fmt.Errorf("%w; choose another with --http-port or --https-port", err)
	}
}

func (b workloads) serveHTTP(x *exchange, routes string) *problem {
	g, r := b.gateway, x.request
	target := g.table.route(routes, r.Host, r.URL.Path)
	x.cluster, x.service, x.hsts = target.Cluster, target.Service, g.wantsStrictTransport(x)
	switch {
	case target.Agents:
		refused := g.acceptWebSocket(x.writer, r, x.client)
		if refused == nil {
			x.status = http.StatusSwitchingProtocols
		}
		return refused
	case target.Cluster != proxyconfig.ControlPlaneCluster:
		if w := g.table.workload(target.Cluster); w != nil {
			return w.serveHTTP(x)
		}
		return errNoSuchHost
	case strings.HasPrefix(r.URL.Path, tunnel.ConnectPath):
		return g.acceptCaller(x)
	case isUpgrade(r):
		return errNotAgentPath
	case x.forward(r.Context(), b.api, nil) != nil:
		return errNoControlPlane
	}
	return nil
}

func (b workloads) connect(ctx context.Context, v *visit, cluster string) (passage, *problem) {
	w := b.gateway.table.workload(cluster)
	if w == nil {
		return nil, errNoSuchHost
	}
	if refused := w.enter(v); refused != nil {
		return nil, refused
	}
	stream, err := w.open(ctx, v.service, v.client)
	if err != nil {
		w.leave(v)
		return nil, explain(err)
	}
	return func(conn socket.Duplex) (int64, int64, *problem) {
		defer w.leave(v)
		in, out, err := stream.Splice(conn)
		if err != nil && out == 0 {
			return in, out, agentRefusal(err)
		}
		return in, out, nil
	}, nil
}

func (workloads) connections() int { return 0 }

func (b workloads) stop() {
	b.gateway.config.Mesh.Close()
	b.gateway.envoys.web.server.Close()
	for _, w := range b.gateway.table.all() {
		w.remove()
	}
	b.api.CloseIdleConnections()
}
