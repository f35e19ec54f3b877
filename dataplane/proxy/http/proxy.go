// Package httpproxy is the gateway's last stage for HTTP. It takes a request through the
// earlier stages, in handler.go, and then forwards it: to a workload's service, to the
// control plane's API, or to a cluster of a foreign xDS server.
package httpproxy

import (
	"net/http"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/internal/instance"
	"github.com/warren-rde/warren/dataplane/internal/uplink"
	"github.com/warren-rde/warren/dataplane/listen"
	tcpproxy "github.com/warren-rde/warren/dataplane/proxy/tcp"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/dataplane/sessions"
)

// Config describes a Proxy.
type Config struct {
	*instance.Instance
	Uplink     *uplink.Uplink
	Sockets    *listen.Sockets
	Secrets    *listen.Secrets
	Routes     *route.Table
	Authorizer *access.Authorizer
	// Agents and TCP take over the WebSockets of agents and of "warren connect".
	Agents *sessions.Agents
	TCP    *tcpproxy.Proxy
	// Lookup finds a cluster's workload.
	Lookup func(cluster string) (Workload, bool)
	// Upstreams takes the place of workloads if the xDS server is foreign, and is otherwise nil.
	Upstreams *route.Upstreams
}

// A Workload is one RDEAgent's part of each stage.
type Workload struct {
	Access   *access.Workload
	Sessions *sessions.Workload
	Pools    *Pools
}

// A Proxy serves every HTTP port.
type Proxy struct {
	Config
	api               *apiBackend
	upstreamTransport *http.Transport
}

// New returns a Proxy.
func New(config Config) *Proxy {
	return &Proxy{Config: config, api: newAPIBackend(config.Uplink), upstreamTransport: newTransport(dialUpstream)}
}

// Close closes the idle connections to the API and to upstreams.
func (p *Proxy) Close() {
	p.api.transport.CloseIdleConnections()
	p.upstreamTransport.CloseIdleConnections()
}
