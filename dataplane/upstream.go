package dataplane

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

// defaultConnectTimeout is Envoy's.
const defaultConnectTimeout = 5 * time.Second

var (
	errNoRoute     = &problem{http.StatusNotFound, "no_route", "No route matches this request", "The admin port's `/config_dump` shows the routes."}
	errNoUpstream  = &problem{http.StatusServiceUnavailable, "no_upstream", "The route's cluster has no healthy endpoint", "The admin port's `/config_dump` shows the clusters."}
	errUpstream    = &problem{http.StatusBadGateway, "upstream_failed", "The upstream server gave no valid answer", "Try again if repeating the request is safe."}
	errRouteExpiry = &problem{http.StatusGatewayTimeout, "upstream_timeout", "The upstream server did not answer in time", "The route's `timeout` sets the limit."}
)

// upstreams are a foreign xDS server's clusters: servers that the gateway dials itself.
type upstreams struct {
	gateway   *Gateway
	transport *http.Transport
	// connections counts the TCP ones, for draining.
	connections atomic.Int64

	mu        sync.RWMutex
	clusters  map[string]*upstream
	endpoints map[string][]routing.Endpoint
}

type upstream struct {
	*proxyconfig.Cluster
	turn atomic.Uint64
}

type connectTimeoutKey struct{}

func newUpstreams(g *Gateway) *upstreams {
	return &upstreams{
		gateway: g, clusters: map[string]*upstream{}, endpoints: map[string][]routing.Endpoint{},
		transport: &http.Transport{
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				return (&net.Dialer{Timeout: ctx.Value(connectTimeoutKey{}).(time.Duration)}).DialContext(ctx, network, address)
			},
			DisableCompression: true, MaxIdleConnsPerHost: maxIdleStreams, IdleConnTimeout: idleStreamTimeout,
			ExpectContinueTimeout: time.Second, MaxResponseHeaderBytes: maxResponseHeader,
		},
	}
}

func (u *upstreams) add(change proxyconfig.Change) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for name, cluster := range change.Clusters {
		if cluster != nil {
			u.clusters[name] = &upstream{Cluster: cluster}
		}
	}
	for name, endpoints := range change.Endpoints {
		if endpoints != nil {
			u.endpoints[name] = endpoints.List
		}
	}
}

func (u *upstreams) remove(change proxyconfig.Change) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for name, cluster := range change.Clusters {
		if cluster == nil {
			delete(u.clusters, name)
		}
	}
	for name, endpoints := range change.Endpoints {
		if endpoints == nil {
			delete(u.endpoints, name)
		}
	}
}

// pick returns a cluster's endpoints in turn, and how long connecting may take.
func (u *upstreams) pick(name string) (_ netip.AddrPort, timeout time.Duration, _ *problem) {
	u.mu.RLock()
	defer u.mu.RUnlock()
	cluster := u.clusters[name]
	if cluster == nil {
		return netip.AddrPort{}, 0, errNoUpstream
	}
	list := cluster.Static
	if cluster.Endpoints != "" {
		list = u.endpoints[cluster.Endpoints]
	}
	if len(list) == 0 {
		return netip.AddrPort{}, 0, errNoUpstream
	}
	return list[cluster.turn.Add(1)%uint64(len(list))].Address, cmp.Or(cluster.ConnectTimeout, defaultConnectTimeout), nil
}

// count is for the metrics of open connections and requests.
func (u *upstreams) count(protocol gatewaypb.Protocol) (end func()) {
	m := u.gateway.metrics
	m.opened[protocol].Inc()
	m.open[protocol].Inc()
	return m.open[protocol].Dec
}

func (u *upstreams) serveTCP(conn socket.Duplex, cluster string) (in, out int64, _ *problem) {
	ctx := u.gateway.ctx
	u.connections.Add(1)
	defer u.connections.Add(-1)
	defer u.count(gatewaypb.Protocol_PROTOCOL_TCP)()
	address, timeout, refused := u.pick(cluster)
	if refused != nil {
		return 0, 0, refused
	}
	raw, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", address.String())
	if err != nil {
		return 0, 0, errUpstream
	}
	server := socket.Wrap(raw)
	defer context.AfterFunc(ctx, func() { conn.Abort(); server.Abort() })()
	in, out, _ = tunnel.Join(server, conn) // The two ends have learnt of any error.
	return in, out, nil
}

func (u *upstreams) serveHTTP(x *exchange, target proxyconfig.Target) {
	if target.Cluster == "" {
		x.refused = errNoRoute
		return
	}
	defer u.count(gatewaypb.Protocol_PROTOCOL_HTTP)()
	address, timeout, refused := u.pick(target.Cluster)
	if x.refused = refused; refused != nil {
		return
	}
	ctx := context.WithValue(x.request.Context(), connectTimeoutKey{}, timeout)
	if target.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, target.Timeout)
		defer cancel()
	}
	u.gateway.http.forward(x, x.request, toEndpoint{ctx, u.transport, address}, nil, func(error) *problem {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return errRouteExpiry
		}
		return errUpstream
	})
}

// toEndpoint sends one request to one server. Its context is apart from the
// client's, so that running out of time is not taken for the client leaving.
type toEndpoint struct {
	ctx       context.Context
	transport *http.Transport
	address   netip.AddrPort
}

func (t toEndpoint) RoundTrip(r *http.Request) (*http.Response, error) {
	r.URL.Host = t.address.String()
	return t.transport.RoundTrip(r.WithContext(httptrace.WithClientTrace(t.ctx, cmp.Or(httptrace.ContextClientTrace(r.Context()), new(httptrace.ClientTrace)))))
}
