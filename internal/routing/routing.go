// Package routing is the plain model between the control plane, which decides
// what is reachable where, and xds/translate, which turns it into Envoy resources.
package routing

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/warren-rde/warren/internal/gatewaypb"
)

// Site is the part of the configuration that belongs to no workload.
type Site struct {
	// Domain is the parent of the workloads' hosts. Every other host serves agents and the API.
	Domain string
	// PublicHost serves agents and the API even if it is under Domain.
	PublicHost string

	// HTTPPort and HTTPSPort are zero when switched off.
	HTTPPort, HTTPSPort uint16
	// HTTPOnLoopback keeps HTTPPort on loopback, wherever the other ports are served.
	HTTPOnLoopback bool
	// Certificate and Key are the HTTPS certificate chain and its key, in PEM.
	Certificate, Key []byte
	// InternalCertificate and InternalKey, if set, serve the names of the gateways
	// inside a cluster, which a public certificate cannot cover.
	InternalCertificate, InternalKey []byte
	// HostCertificates says that a host may have a certificate of its own, which
	// then takes the place of both certificates above.
	HostCertificates bool
	// QUICResetKey is 32 secret bytes with which any gateway can tell an agent
	// that its QUIC connection is gone.
	QUICResetKey []byte

	UserTokens *gatewaypb.UserTokens
	// Gateways lists every registered gateway. Their SessionIDs are empty.
	Gateways []Endpoint
}

// Workload is one RDEAgent that may get traffic.
type Workload struct {
	// ID is the workload's identity, user-{owner}-{name}.
	ID     string
	Policy *gatewaypb.Workload
	Routes []Route
	// Endpoints are the agent's sessions, starting with the one that gets the traffic.
	Endpoints []Endpoint
}

// Ports returns the public ports of the workload's TCP services.
func (w *Workload) Ports() (ports []uint16) {
	for _, route := range w.Routes {
		if route.Port != 0 && !route.UDP {
			ports = append(ports, route.Port)
		}
	}
	return ports
}

// HTTPSHosts returns the hosts in the workload's HTTPS URLs. A nil Workload has none.
func (w *Workload) HTTPSHosts() (hosts []string) {
	if w == nil {
		return nil
	}
	for _, route := range w.Routes {
		if route.HTTPSHost != "" {
			hosts = append(hosts, route.HTTPSHost)
		}
	}
	return hosts
}

// Route is how users reach one service: by Hosts for HTTP, by Port for TCP and UDP.
type Route struct {
	Service string
	Hosts   []string
	// HTTPSHost is the one of Hosts that HTTPS URLs use.
	HTTPSHost string
	Port      uint16
	UDP       bool
	// Found says that a program in the workload caused the route, by listening on a port.
	Found bool
}

// A Certificate is a chain and its key, in PEM.
type Certificate struct{ Chain, Key []byte }

// Endpoint is a gateway's mesh port.
type Endpoint struct {
	Address   netip.AddrPort
	GatewayID string
	SessionID string
	// Starting has the services that are expected to accept connections soon.
	Starting Names
	// Draining is set only in Site.Gateways, and reaches only Envoy.
	Draining bool
}

// Names is a list of service names, held in a string so that Endpoint is comparable.
type Names string

// NamesOf returns a list as Names.
func NamesOf(list []string) Names { return Names(strings.Join(list, " ")) }

// List returns the names.
func (n Names) List() []string { return strings.Fields(string(n)) }

// Has reports whether name is among them.
func (n Names) Has(name string) bool { return n != "" && slices.Contains(n.List(), name) }

// Update is a batch of changes to the model.
type Update struct {
	// Site is nil if it has not changed.
	Site *Site
	// Workloads has the new and changed workloads by ID, and nil for those that are gone.
	Workloads map[string]*Workload
	// Certificates has the hosts' own certificates, and Challenges their answers to a CA's TLS-ALPN-01
	// challenge. Both are keyed by host, with nil for those that are gone.
	Certificates, Challenges map[string]*Certificate
}
