// Package dataplane is the gateway. It accepts users' connections and agents' tunnels, and
// joins the two, through another gateway if that one holds the agent. All that it knows came
// by xDS, and it keeps working from that while the control plane is away.
//
// Traffic passes through these packages in order:
//
//	listen    accepts it, ends TLS and finds the client's address
//	route     finds the workload and the service
//	access    identifies the user, authorises them and applies the limits
//	sessions  wakes the workload, and opens a stream to its agent
//	proxy     forwards HTTP requests (proxy/http) and byte streams (proxy/tcp)
//
// Each of them has its own state and locks, and imports only those above it. This package
// creates them, gives each its part of the configuration, and stops them.
package dataplane

import (
	"context"
	"io"
	"log/slog"
	"sync"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/internal/instance"
	"github.com/warren-rde/warren/dataplane/internal/uplink"
	"github.com/warren-rde/warren/dataplane/listen"
	httpproxy "github.com/warren-rde/warren/dataplane/proxy/http"
	tcpproxy "github.com/warren-rde/warren/dataplane/proxy/tcp"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/dataplane/sessions"
	"github.com/warren-rde/warren/dataplane/sessions/mesh"
	"github.com/warren-rde/warren/internal/metric"
)

// A Gateway is one replica of the data plane.
type Gateway struct {
	config    Config
	self      *instance.Instance
	uplink    *uplink.Uplink
	workloads workloadTable

	secrets    listen.Secrets
	listeners  *listen.Server
	routes     *route.Table
	upstreams  *route.Upstreams // nil unless the xDS server is foreign
	authorizer *access.Authorizer
	agents     *sessions.Agents
	mesh       *mesh.Mesh
	tcp        *tcpproxy.Proxy
	http       *httpproxy.Proxy
}

// New checks config.
func New(config Config) (*Gateway, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	self := instance.New(config.Name, config.Logger, config.Metrics)
	sockets := listen.NewSockets(self, config.socketCapacity())
	config.lowerLimits(sockets.UserCapacity())

	g := &Gateway{config: config, self: self, workloads: workloadTable{byID: map[string]workload{}}, routes: route.NewTable()}
	link, err := uplink.New(uplink.Config{
		ID: self.ID, Name: config.Name, MeshAddress: config.MeshAddress,
		ControlPlanes: config.ControlPlanes, JoinToken: config.JoinToken, Foreign: config.XDSServer,
		Apply: g.apply, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	metric.In(config.Metrics, "gateway").Flag("control_plane_connected", "1 while the gateway has a control plane.", link.Connected)
	g.uplink, g.mesh = link, mesh.New(self, link)
	if config.XDSServer != nil {
		g.upstreams = route.NewUpstreams()
	}
	var accessLog *slog.Logger
	if config.AccessLog != nil {
		accessLog = slog.New(slog.NewJSONHandler(config.AccessLog, nil))
	}

	g.listeners = listen.New(listen.Config{
		Instance: self, Uplink: link, Sockets: sockets, Secrets: &g.secrets, Foreign: config.XDSServer != nil,
		Bind: config.Bind, Mesh: config.Mesh, TrustedProxies: config.TrustedProxies, ProxyProtocol: config.ProxyProtocol,
		MaxClientConnections: config.MaxClientConnections, DrainTimeout: config.DrainTimeout,
	})
	g.authorizer = access.New(access.Config{
		Instance: self, Sockets: sockets, Routes: g.routes, Gateways: g.mesh.Size,
		MaxConnections: config.MaxConnections, MaxClientConnections: config.MaxClientConnections,
		AccessLog: accessLog, AuditLog: config.Audit,
	})
	g.agents = sessions.New(sessions.Config{Instance: self, Uplink: link, Mesh: g.mesh, Listeners: g.listeners})
	g.tcp = tcpproxy.New(tcpproxy.Config{Instance: self, Authorizer: g.authorizer, Lookup: g.workloads.forTCP, Upstreams: g.upstreams})
	g.http = httpproxy.New(httpproxy.Config{
		Instance: self, Uplink: link, Sockets: sockets, Secrets: &g.secrets, Routes: g.routes, Authorizer: g.authorizer,
		Agents: g.agents, TCP: g.tcp, Lookup: g.workloads.forHTTP, Upstreams: g.upstreams,
	})
	return g, nil
}

// Dump writes the gateway's xDS resources as JSON, without their secrets.
func (g *Gateway) Dump(w io.Writer) error { return g.uplink.Dump(w) }

// Ready reports whether the gateway should be sent new connections.
func (g *Gateway) Ready() bool { return g.self.Configured.Load() && !g.self.Draining.Load() }

// Run serves until ctx ends, and then drains. It fails if it cannot open the HTTP or HTTPS
// port of its first configuration.
func (g *Gateway) Run(ctx context.Context) error {
	g.listeners.Start(listen.Handlers{
		HTTP: g.http.Serve, TCP: g.tcp.Serve, QUIC: g.agents.AcceptQUIC, Gateway: g.tcp.ServeGateway,
		Revoked: g.authorizer.Revoked,
	})
	uplinkCtx, stopUplink := context.WithCancel(context.Background())
	var uplink sync.WaitGroup
	uplink.Go(func() { g.uplink.Run(uplinkCtx) })

	select {
	case <-ctx.Done():
		g.drain()
	case <-g.self.Context.Done():
	}
	err := context.Cause(g.self.Context)

	// The uplink stops first, so that nothing new is configured during the clean-up.
	stopUplink()
	uplink.Wait()
	g.self.Stop(nil)
	g.listeners.Close()
	for _, w := range g.workloads.all() {
		w.remove()
	}
	g.http.Close()
	g.self.Workers.Wait()
	return err
}
