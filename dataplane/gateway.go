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
//	proxy     forwards HTTP requests (proxy/http), byte streams (proxy/tcp) and datagrams (proxy/udp)
//
// Each of them has its own state and locks, and imports only those above it. So listen hands
// each connection to a handler in proxy, which calls the stages in order: start reading at
// proxy/http/handler.go. This package creates the stages, gives each its part of the
// configuration, and stops them.
package dataplane

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/internal/instance"
	"github.com/warren-rde/warren/dataplane/internal/uplink"
	"github.com/warren-rde/warren/dataplane/listen"
	"github.com/warren-rde/warren/dataplane/proxy"
	httpproxy "github.com/warren-rde/warren/dataplane/proxy/http"
	tcpproxy "github.com/warren-rde/warren/dataplane/proxy/tcp"
	udpproxy "github.com/warren-rde/warren/dataplane/proxy/udp"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/dataplane/sessions"
	"github.com/warren-rde/warren/dataplane/sessions/mesh"
	"github.com/warren-rde/warren/internal/metric"
)

// A Gateway is one replica of the data plane.
type Gateway struct {
	config Config
	stages *proxy.Stages
	mesh   *mesh.Mesh
	tcp    *tcpproxy.Proxy
	http   *httpproxy.Proxy
	// stopping is set once Run's context has ended.
	stopping atomic.Bool
}

// New checks config, and creates the stages.
func New(config Config) (_ *Gateway, err error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	self := instance.New(config.Name, config.Logger, config.Metrics)
	sockets := listen.NewSockets(self, config.socketCapacity())
	config.lowerLimits(sockets.UserCapacity())

	stages := &proxy.Stages{Instance: self, Routes: route.NewTable()}
	g := &Gateway{config: config, stages: stages, mesh: mesh.New(self)}
	self.Uplink, err = uplink.New(uplink.Config{
		ID: self.ID, Name: config.Name, MeshAddress: config.MeshAddress,
		ControlPlanes: config.ControlPlanes, JoinToken: config.JoinToken, Foreign: config.XDSServer,
		Apply: g.apply, Logger: config.Logger,
	})
	if err != nil {
		return nil, err
	}
	metric.In(config.Metrics, "gateway").Flag("control_plane_connected", "1 while the gateway has a control plane.", self.Uplink.Connected)
	if config.XDSServer != nil {
		stages.Upstreams = route.NewUpstreams()
	}
	var accessLog *slog.Logger
	if config.AccessLog != nil {
		accessLog = slog.New(slog.NewJSONHandler(config.AccessLog, nil))
	}

	stages.Listeners = listen.New(listen.Config{
		Instance: self, Sockets: sockets, Foreign: config.XDSServer != nil,
		Bind: config.Bind, Mesh: config.Mesh, AgentListener: config.AgentListener, Store: config.Store,
		TrustedProxies: config.TrustedProxies, ProxyProtocol: config.ProxyProtocol,
		MaxClientConnections: config.MaxClientConnections, DrainTimeout: config.DrainTimeout,
	})
	stages.Authorizer = access.New(access.Config{
		Instance: self, Sockets: sockets, Routes: stages.Routes, Gateways: g.mesh.Size,
		MaxConnections: config.MaxConnections, MaxClientConnections: config.MaxClientConnections,
		AccessLog: accessLog, AuditLog: config.Audit,
	})
	stages.Agents = sessions.New(sessions.Config{
		Instance: self, Mesh: g.mesh, Listeners: stages.Listeners, Authorizer: stages.Authorizer, ResumeTimeout: config.ResumeTimeout,
	})
	g.tcp = tcpproxy.New(stages)
	g.http = httpproxy.New(stages, g.tcp)
	return g, nil
}

// Dump writes the gateway's xDS resources as JSON, without their secrets.
func (g *Gateway) Dump(w io.Writer) error { return g.stages.Uplink.Dump(w) }

// Ready reports whether the gateway should be sent new connections.
func (g *Gateway) Ready() bool { return g.stages.Configured.Load() && !g.stopping.Load() }

// Run serves until ctx ends, and then drains. It fails if it cannot open the HTTP or HTTPS
// port of its first configuration.
func (g *Gateway) Run(ctx context.Context) error {
	s := g.stages
	s.Listeners.Start(listen.Handlers{
		HTTP: g.http.Serve, TCP: g.tcp.Serve, UDP: udpproxy.New(s).Serve, QUIC: s.Agents.AcceptQUIC, Gateway: g.tcp.ServeGateway,
		Revoked: s.Authorizer.Revoked,
	})
	uplinkCtx, stopUplink := context.WithCancel(context.Background())
	var uplink sync.WaitGroup
	uplink.Go(func() { s.Uplink.Run(uplinkCtx) })

	select {
	case <-ctx.Done():
		g.drain()
	case <-s.Context.Done():
	}
	err := context.Cause(s.Context)

	// The uplink stops first, so that nothing new is configured during the clean-up.
	stopUplink()
	uplink.Wait()
	s.Stop(nil)
	s.Listeners.Close()
	s.CloseWorkloads()
	g.http.Close()
	s.Workers.Wait()
	return err
}
