// Package httpproxy is the gateway's last stage for HTTP. It takes a request through the
// earlier stages, in handler.go, and then forwards it: to a workload's service, to the
// control plane's API, or to a cluster of a foreign xDS server.
package httpproxy

import (
	"net/http"

	"github.com/warren-rde/warren/dataplane/proxy"
	tcpproxy "github.com/warren-rde/warren/dataplane/proxy/tcp"
)

// A Proxy serves every HTTP port.
type Proxy struct {
	*proxy.Stages
	tcp               *tcpproxy.Proxy // takes over the WebSockets of "warren connect"
	api               *apiBackend
	upstreamTransport *http.Transport
}

// New returns a Proxy.
func New(stages *proxy.Stages, tcp *tcpproxy.Proxy) *Proxy {
	return &Proxy{Stages: stages, tcp: tcp, api: newAPIBackend(stages.Uplink), upstreamTransport: newTransport(dialUpstream)}
}

// Close closes the idle connections to the API and to upstreams.
func (p *Proxy) Close() {
	p.api.transport.CloseIdleConnections()
	p.upstreamTransport.CloseIdleConnections()
}
