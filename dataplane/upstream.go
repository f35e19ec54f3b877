package dataplane

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/descriptors"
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
	transport transport
	joined    atomic.Int64 // TCP connections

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
		transport: transport{&http.Transport{
			DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				return (&net.Dialer{Timeout: ctx.Value(connectTimeoutKey{}).(time.Duration)}).DialContext(ctx, network, address)
			},
			DisableCompression: true, MaxIdleConnsPerHost: maxIdleStreams, IdleConnTimeout: idleStreamTimeout,
			ExpectContinueTimeout: continueTimeout, MaxResponseHeaderBytes: maxResponseHeader,
		}},
	}
}

func (*upstreams) start() {}

func (u *upstreams) connections() int { return int(u.joined.Load()) }

func (u *upstreams) stop() { u.transport.CloseIdleConnections() }

// apply adds clusters before the routes to them, and removes them after.
func (u *upstreams) apply(change proxyconfig.Change, _ bool) error {
	u.add(change)
	u.gateway.table.applyRoutes(change)
	_ = u.gateway.ports.apply(change.Listeners) // Each failure is logged, and tried again.
	u.remove(change)
	return nil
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

func (u *upstreams) connect(ctx context.Context, v *visit, cluster string) (passage, *problem) {
	address, timeout, refused := u.pick(cluster)
	if refused != nil {
		return nil, refused
	}
	defer context.AfterFunc(u.gateway.ctx, v.cancel)()
	u.joined.Add(1)
	raw, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", address.String())
	if err != nil {
		u.joined.Add(-1)
		return nil, upstreamProblem(err)
	}
	return func(conn socket.Duplex) (in, out int64, _ *problem) {
		defer u.joined.Add(-1)
		defer u.count(gatewaypb.Protocol_PROTOCOL_TCP)()
		server := socket.Wrap(raw)
		defer context.AfterFunc(u.gateway.ctx, func() { conn.Abort(); server.Abort() })()
		defer conn.Socket().OnFailure(func() {
			if _, complete := conn.Failed(); !complete {
				server.Abort() // It may have stopped reading.
			}
		}).Stop()
		in, out, _ = tunnel.Join(server, conn) // The two ends have learnt of any error.
		return in, out, nil
	}, nil
}

func (u *upstreams) serveHTTP(x *exchange, routes string) *problem {
	// As in Envoy, a route matches the path that the server will get.
	target := u.gateway.table.routeWithPort(routes, x.request.Host, x.request.URL.EscapedPath())
	if x.cluster, x.service = target.Cluster, target.Service; target.Cluster == "" {
		return errNoRoute
	}
	defer u.count(gatewaypb.Protocol_PROTOCOL_HTTP)()
	u.gateway.sockets.setBusy(x.conn, true)
	address, timeout, refused := u.pick(target.Cluster)
	if refused != nil {
		return refused
	}
	ctx, cancel := context.WithCancel(context.WithValue(x.request.Context(), connectTimeoutKey{}, timeout))
	defer cancel()
	if x.http1 {
		defer x.conn.OnFailure(cancel).Stop()
	}
	if target.Timeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, target.Timeout)
		defer cancel()
	}
	switch err := x.forward(ctx, toEndpoint{u.transport, address}, nil); {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return errRouteExpiry
	default:
		return upstreamProblem(err)
	}
}

func upstreamProblem(err error) *problem {
	if descriptors.Exhausted(err) {
		return errDescriptors
	}
	return errUpstream
}

// toEndpoint carries to one server.
type toEndpoint struct {
	transport transport
	address   netip.AddrPort
}

func (t toEndpoint) carry(x *exchange, r *http.Request) (*http.Response, error) {
	r.URL.Host = t.address.String()
	return t.transport.carry(x, r)
}
