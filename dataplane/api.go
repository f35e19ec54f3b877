package dataplane

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/warren-rde/warren/dataplane/internal/uplink"
)

// apiProxy carries API requests to the control plane replica that the gateway
// is connected to, or if there is none to any that answers.
type apiProxy struct {
	transport
	uplink *uplink.Uplink

	mu      sync.Mutex
	replica string // where the pooled connection leads
}

func newAPIProxy(link *uplink.Uplink) *apiProxy {
	return &apiProxy{uplink: link, transport: transport{&http.Transport{
		DialTLSContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return link.DialAPI(ctx) },
		ForceAttemptHTTP2:  true,
		DisableCompression: true,
		IdleConnTimeout:    time.Minute,
		HTTP2:              &http.HTTP2Config{SendPingTimeout: 2 * time.Second, PingTimeout: 5 * time.Second},
	}}}
}

func (p *apiProxy) carry(x *exchange, r *http.Request) (*http.Response, error) {
	p.mu.Lock()
	if replica := p.uplink.Replica(); replica != p.replica {
		p.replica = replica
		p.CloseIdleConnections()
	}
	p.mu.Unlock()
	r.URL.Scheme = "https"
	return p.transport.carry(x, r)
}
