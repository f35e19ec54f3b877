// Package proxyconfig is a gateway's decoded configuration: the Envoy
// resources, reduced to the fields that it acts on.
package proxyconfig

import (
	"crypto/tls"
	"net/netip"
	"time"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/routing"
)

// These names have a fixed meaning.
const (
	// ControlPlaneCluster stands for the addresses that a gateway was started
	// with, like a static cluster in an Envoy bootstrap.
	ControlPlaneCluster = "control-plane"
	// WarrenRoutes is the route configuration of Warren's HTTP ports.
	WarrenRoutes = "hosts"
	// GatewaysCluster has every gateway's mesh port as its endpoints.
	GatewaysCluster = "gateways"
	// UserTokensSecret holds a gatewaypb.UserTokens.
	UserTokensSecret = "user-tokens"
	// QUICResetSecret holds QUIC's stateless reset key.
	QUICResetSecret = "quic-reset-key" //nolint:gosec // A name, not a secret.
	// HTTPSSecret holds the certificate for all hosts that have none of their own.
	HTTPSSecret = "https"
	// HostSecrets, followed by a host, holds that host's own certificate.
	HostSecrets = "https-hosts/" //nolint:gosec // A name, not a secret.
	// ChallengeSecrets, followed by a host, holds its answer to a TLS-ALPN-01 challenge.
	ChallengeSecrets = "acme-challenges/"
)

// Change lists resources by name. A nil value means that one was removed.
type Change struct {
	Listeners    map[string]*Listener
	Routes       map[string]*Routes
	VirtualHosts map[string]*VirtualHost
	Clusters     map[string]*Cluster
	Endpoints    map[string]*Endpoints
	Secrets      map[string]*Secret
}

// Listener is a port that a gateway serves.
type Listener struct {
	// Address is the zero value if the gateway's --bind applies.
	Address netip.Addr
	Port    uint16
	// QUIC means a UDP port on which agents connect.
	QUIC bool
	// UDP means the port of a UDP service.
	UDP bool
	// Certificate names a Secret. Without one there is no TLS.
	Certificate string
	// ExtraCertificate may name another, for server names that only it covers.
	ExtraCertificate string
	// HostCertificates says that HostSecrets and ChallengeSecrets take precedence over those two.
	HostCertificates bool
	// Routes names the route configuration of an HTTP port.
	Routes string
	// Target is where a plain TCP or UDP port leads.
	Target Target
}

// Routes is a route configuration, without the virtual hosts that arrive by VHDS.
type Routes struct {
	Hosts []*VirtualHost
}

// VirtualHost routes the requests for some hosts.
type VirtualHost struct {
	// Routes names the route configuration that it belongs to.
	Routes string
	// Domains are exact, or "*.suffix", or "*".
	Domains []string
	// Paths are tried in order.
	Paths []Path
}

// Path is a route.
type Path struct {
	Match  string
	Prefix bool
	Target Target
}

// Target is where traffic goes. The zero Target leads nowhere.
type Target struct {
	Cluster string
	// Service is set if Cluster is a workload.
	Service string
	// Agents means that the gateway itself accepts a tunnel.
	Agents bool
	// Timeout bounds an HTTP exchange with a cluster that is not a workload, unless it is zero.
	Timeout time.Duration
}

// Cluster is an upstream.
type Cluster struct {
	// Workload is nil for a cluster that is not reached through an agent.
	Workload *gatewaypb.Workload
	// Endpoints names the resource that has its endpoints. If it is empty, they are in Static.
	Endpoints string
	Static    []routing.Endpoint
	// ConnectTimeout is zero for the default.
	ConnectTimeout time.Duration
}

// Endpoints are a workload's gateways, in order of preference, or another cluster's servers.
type Endpoints struct {
	List []routing.Endpoint
}

// Secret has one of its fields set.
type Secret struct {
	Certificate *tls.Certificate
	UserTokens  *gatewaypb.UserTokens
	Bytes       []byte
}
