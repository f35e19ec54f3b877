package dataplane

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/dataplane/internal/uplink"
	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/fdstore"
)

// reservedDescriptors is the least that a gateway leaves for its logs, its links to control
// planes and other gateways, and in "warrend up" for etcd.
const reservedDescriptors = 128

// These are the default limits. One client may have enough for any honest load, and
// still leaves over a third of a workload's connections to others.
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
	// XDSServer is a foreign server, which takes the place of the control plane and of
	// the mesh. The gateway then serves that server's listeners and clusters, and no agents.
	XDSServer *XDSServer

	// Bind is the address of the users' ports, whose numbers come by xDS.
	Bind netip.Addr
	// Mesh accepts other gateways, which reach it at MeshAddress. Run closes it.
	Mesh        net.Listener
	MeshAddress netip.AddrPort
	// AgentListener, if set, accepts the agents of this machine's containers. Run closes it.
	AgentListener net.Listener
	// Store, if set, keeps the users' ports open across restarts.
	Store *fdstore.Store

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

	// ResumeTimeout bounds how long an interrupted connection is kept. Zero makes none resumable.
	ResumeTimeout time.Duration

	// AccessLog, if set, gets a line of JSON for each connection and request.
	AccessLog io.Writer
	// Logger defaults to slog.Default, and Audit, which says who connected or was refused, to Logger.
	Logger, Audit *slog.Logger
	Metrics       prometheus.Registerer
}

// An XDSServer is any server of ADS.
type XDSServer = uplink.Foreign

// complete checks the configuration, and fills in its defaults.
func (c *Config) complete() error {
	switch foreign := c.XDSServer != nil; {
	case foreign && (len(c.ControlPlanes) > 0 || c.JoinToken != ""):
		return errors.New("give either --xds-server, or --control-plane with a join token")
	case !c.Bind.IsValid() || !foreign && c.Mesh == nil:
		return errors.New("a gateway needs an address to bind and a mesh listener")
	case !foreign && (!c.MeshAddress.IsValid() || c.MeshAddress.Addr().IsUnspecified()):
		return errors.New("other gateways need an address to reach this one: set --mesh-advertise")
	case c.ProxyProtocol && len(c.TrustedProxies) == 0:
		return errors.New("--proxy-protocol needs --trusted-proxies, or any client could claim any address")
	case c.ResumeTimeout < 0:
		return errors.New("--resume-timeout cannot be negative")
	case min(c.MaxConnections, c.MaxClientConnections) < 0:
		return errors.New("a limit on connections cannot be negative")
	}
	c.MaxConnections = cmp.Or(c.MaxConnections, DefaultMaxConnections)
	c.MaxClientConnections = cmp.Or(c.MaxClientConnections, DefaultMaxClientConnections)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Audit = cmp.Or(c.Audit, c.Logger)
	return nil
}

// socketCapacity returns how many listeners and accepted connections the gateway can have.
func (c *Config) socketCapacity() int {
	capacity := descriptors.Spare(reservedDescriptors)
	if c.XDSServer != nil {
		return capacity / 2 // Each connection has another to its upstream.
	}
	return capacity
}

// lowerLimits keeps any one workload or client from using up the descriptors that users can have.
func (c *Config) lowerLimits(userCapacity int) {
	workload, client := max(userCapacity/10*9, 1), max(userCapacity/10*6, 1)
	if workload < c.MaxConnections || client < c.MaxClientConnections {
		c.MaxConnections, c.MaxClientConnections = min(c.MaxConnections, workload), min(c.MaxClientConnections, client)
		c.Logger.Warn("the limit on file descriptors lowers the gateway's own; "+descriptors.Advice,
			"descriptors", descriptors.Limit(), "max_connections", c.MaxConnections, "max_client_connections", c.MaxClientConnections)
	}
}
