// Package dataplane is the gateway. It accepts users' connections and agents'
// tunnels, and joins the two, through another gateway if that one holds the
// agent. All that it knows came by xDS, and it keeps working from that while
// the control plane is away.
package dataplane

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/dataplane/internal/uplink"
	"github.com/warren-rde/warren/internal/audit"
	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/proxyconfig"
)

// The default limits. One client may have enough for any honest load, and still
// leaves over a third of a workload's connections to others.
const (
	DefaultMaxConnections       = 16000
	DefaultMaxClientConnections = 10000
)

// Config describes a gateway.
type Config struct {
	// Name is shown to people.
	Name string
	// ControlPlanes are the addresses of the replicas, or of a load balancer in
	// front of them.
	ControlPlanes []string
	JoinToken     string
	// XDSServer takes the place of those and of the mesh. The gateway then serves
	// that server's listeners and clusters, and no agents.
	XDSServer *XDSServer

	// Bind is the address of the users' ports, whose numbers come by xDS.
	Bind netip.Addr
	// Mesh accepts other gateways, which reach it at MeshAddress. Run closes it.
	Mesh        net.Listener
	MeshAddress netip.AddrPort

	// TrustedProxies may say who their client is: in X-Forwarded-For, and with
	// ProxyProtocol in a PROXY header, which they then must send.
	TrustedProxies []netip.Prefix
	ProxyProtocol  bool

	// MaxConnections bounds a workload's TCP connections and running HTTP
	// requests on this gateway, and MaxClientConnections one client's share of
	// them. Zero means the default. Both are lowered to fit the limit on descriptors.
	MaxConnections, MaxClientConnections int

	// When Run's context ends, the gateway turns unready but accepts users for
	// DrainDelay more, and then waits up to DrainTimeout for connections to end.
	DrainDelay, DrainTimeout time.Duration

	// AccessLog, if set, gets a line of JSON for each connection and request.
	AccessLog io.Writer
	// Logger defaults to slog.Default, and Audit, which says who connected or was refused, to Logger.
	Logger, Audit *slog.Logger
	Metrics       prometheus.Registerer
}

// An XDSServer is any server of ADS.
type XDSServer = uplink.Foreign

// A Gateway is one replica of the data plane.
type Gateway struct {
	config    Config
	id, host  string
	log       *slog.Logger
	accessLog *slog.Logger // nil if off
	audited   audit.Repeats[auditEvent]
	metrics   *metrics

	uplink  *uplink.Uplink
	table   *table
	ports   *ports
	sockets *socketTable
	// shortage spaces out the warnings about descriptors.
	shortage rate.Sometimes
	mesh     *mesh
	backend  backend
	envoys   *envoys // nil if the xDS server is foreign

	// ctx outlives Run's context by the time that draining takes.
	ctx     context.Context
	stop    context.CancelCauseFunc
	workers sync.WaitGroup

	configured atomic.Bool
	// closed is set some time after draining, when no more users are accepted.
	draining, closed atomic.Bool
}

// New checks config.
func New(config Config) (*Gateway, error) {
	switch foreign := config.XDSServer != nil; {
	case foreign && (len(config.ControlPlanes) > 0 || config.JoinToken != ""):
		return nil, errors.New("give either --xds-server, or --control-plane with a join token")
	case !config.Bind.IsValid() || !foreign && config.Mesh == nil:
		return nil, errors.New("a gateway needs an address to bind and a mesh listener")
	case !foreign && (!config.MeshAddress.IsValid() || config.MeshAddress.Addr().IsUnspecified()):
		return nil, errors.New("other gateways need an address to reach this one: set --mesh-advertise")
	case config.ProxyProtocol && len(config.TrustedProxies) == 0:
		return nil, errors.New("--proxy-protocol needs --trusted-proxies, or any client could claim any address")
	case min(config.MaxConnections, config.MaxClientConnections) < 0:
		return nil, errors.New("a limit on connections cannot be negative")
	}
	config.MaxConnections = cmp.Or(config.MaxConnections, DefaultMaxConnections)
	config.MaxClientConnections = cmp.Or(config.MaxClientConnections, DefaultMaxClientConnections)

	g := &Gateway{config: config, id: rand.Text(), log: cmp.Or(config.Logger, slog.Default())}
	g.config.Audit = cmp.Or(config.Audit, g.log)
	g.fitDescriptors()
	if config.AccessLog != nil {
		g.accessLog = slog.New(slog.NewJSONHandler(config.AccessLog, nil))
	}
	g.host, _ = os.Hostname() // Without it, no agent is taken for a neighbour.
	var err error
	g.uplink, err = uplink.New(uplink.Config{
		ID: g.id, Name: config.Name, MeshAddress: config.MeshAddress,
		ControlPlanes: config.ControlPlanes, JoinToken: config.JoinToken, Foreign: config.XDSServer,
		Apply: g.apply, Logger: g.log,
	})
	if err != nil {
		return nil, err
	}
	g.ctx, g.stop = context.WithCancelCause(context.Background())
	g.metrics = newMetrics(config.Metrics, g.uplink.Connected)
	g.table, g.ports, g.mesh = newTable(g), newPorts(g), newMesh(g)
	if config.XDSServer != nil {
		g.backend = newUpstreams(g)
	} else {
		g.backend = workloads{g, newAPIProxy(g.uplink)}
	}
	return g, nil
}

// fitDescriptors lowers the limits so that no one workload or client can use them all up.
func (g *Gateway) fitDescriptors() {
	capacity, config := descriptors.Spare(ownDescriptors), &g.config
	if config.XDSServer != nil {
		capacity /= 2 // Each connection has another to its upstream.
	}
	g.sockets, g.shortage.Interval = newSocketTable(capacity), time.Minute
	workload, client := max(g.sockets.forUsers()/10*9, 1), max(g.sockets.forUsers()/10*6, 1)
	if workload < config.MaxConnections || client < config.MaxClientConnections {
		config.MaxConnections, config.MaxClientConnections = min(config.MaxConnections, workload), min(config.MaxClientConnections, client)
		g.log.Warn("the limit on file descriptors lowers the gateway's own; "+descriptors.Advice,
			"descriptors", descriptors.Limit(), "max_connections", config.MaxConnections, "max_client_connections", config.MaxClientConnections)
	}
}

func (g *Gateway) warnOfShortage() {
	g.shortage.Do(func() {
		g.log.Warn("the gateway is short of file descriptors, and closes idle connections or refuses new ones; "+descriptors.Advice, "descriptors", descriptors.Limit())
	})
}

// Dump writes the gateway's xDS resources as JSON, without their secrets.
func (g *Gateway) Dump(w io.Writer) error { return g.uplink.Dump(w) }

// Ready reports whether the gateway should be sent new connections.
func (g *Gateway) Ready() bool { return g.configured.Load() && !g.draining.Load() }

// Run serves until ctx ends, and then drains. It fails if the HTTP or HTTPS port
// of its first configuration cannot be had.
func (g *Gateway) Run(ctx context.Context) error {
	// The uplink stops first, so that nothing new is configured during clean-up.
	uplinkCtx, stopUplink := context.WithCancel(context.Background())
	g.backend.start()
	var uplink sync.WaitGroup
	uplink.Go(func() { g.uplink.Run(uplinkCtx) })
	g.workers.Go(g.ports.retry)

	select {
	case <-ctx.Done():
		g.drain()
	case <-g.ctx.Done():
	}
	err := context.Cause(g.ctx)

	stopUplink()
	uplink.Wait()
	g.stop(nil)
	g.ports.close()
	g.backend.stop()
	g.workers.Wait()
	return err
}

func (g *Gateway) apply(change proxyconfig.Change) {
	if err := g.backend.apply(change, !g.configured.Load()); err != nil {
		g.stop(err)
	} else {
		g.configured.Store(true)
	}
}
