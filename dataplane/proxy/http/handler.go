package httpproxy

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/listen"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/tunnel"
)

// An exchange is one request and its response. It is that response's http.ResponseWriter.
type exchange struct {
	access.Connection
	proxy   *Proxy
	from    listen.Downstream
	request *http.Request
	writer  http.ResponseWriter
	http1   bool
	hsts    bool         // the response is to have Strict-Transport-Security
	body    *requestBody // nil until a request with a body is forwarded

	status          int
	length, written int64 // of the response's body; length is -1 if it is unknown

	// abort reads these from another goroutine.
	backend  atomic.Pointer[backendConn] // the one on which the request was last sent
	hijacked atomic.Bool
}

// A backend takes an exchange's rewritten request to a server. It passes informational
// responses to the exchange, and returns the final one.
type backend func(x *exchange, r *http.Request) (*http.Response, error)

// Serve answers a request, and logs it.
func (p *Proxy) Serve(rw http.ResponseWriter, r *http.Request, from listen.Downstream) {
	x := &exchange{
		Connection: access.Connection{Protocol: gatewaypb.Protocol_PROTOCOL_HTTP, Client: from.Client, Began: time.Now()},
		proxy:      p, from: from, request: r, writer: rw, http1: r.ProtoMajor == 1,
	}
	var refused *problem.Problem
	defer x.boundUnreadBody()
	defer func() { p.Authorizer.Record(&x.Connection, refused, x.logDetails) }()
	refused = p.dispatch(x)
	if refused != nil {
		x.writeProblem(refused)
	}
}

// dispatch routes a request, and has it served by what the route leads to.
func (p *Proxy) dispatch(x *exchange) *problem.Problem {
	r := x.request
	// net/http checks the method only in HTTP/1, and the method goes into a request line as it is.
	if !httpguts.ValidHeaderFieldName(r.Method) {
		return problem.BadMethod
	}
	if p.Upstreams != nil {
		return p.serveUpstream(x)
	}
	target := p.Routes.Match(x.from.Routes, r.Host, r.URL.Path)
	x.Cluster, x.Service, x.hsts = target.Cluster, target.Service, x.wantsHSTS()
	switch {
	case target.Agents:
		refused := p.Agents.AcceptWebSocket(x.writer, r, x.from)
		if refused == nil {
			x.status = http.StatusSwitchingProtocols
		}
		return refused
	case target.Cluster != proxyconfig.ControlPlaneCluster:
		return p.serveWorkload(x)
	case strings.HasPrefix(r.URL.Path, tunnel.ConnectPath):
		upgraded, refused := p.tcp.AcceptConnect(x.writer, r, x.from, &x.Connection)
		if upgraded {
			x.status = http.StatusSwitchingProtocols
		}
		return refused
	case route.IsUpgrade(r):
		return problem.NotAgentPath
	}
	if err := x.forward(r.Context(), p.api.roundTrip, nil); err != nil {
		return problem.NoControlPlane
	}
	return nil
}

// serveWorkload authorises a request, waits for its workload, and forwards it.
func (p *Proxy) serveWorkload(x *exchange) *problem.Problem {
	r := x.request
	w := p.Workload(x.Cluster)
	if w == nil {
		return problem.NoSuchHost
	}
	service := w.Access.Policy().Service(x.Service)
	if service == nil {
		return problem.NoSuchHost
	}
	if done, refused := w.Access.Authenticate(x, r, x.from.Scheme, service, &x.Connection); done {
		return refused
	}

	// An upgrade goes by HTTP/1.1, because HTTP/2 has none. Servers that speak h2c take both.
	h2c := service.GetH2C() && !route.IsUpgrade(r)
	x.Buffered = h2c || !x.http1 && r.ContentLength != 0
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	x.Cancel = func() { x.abort(); cancel() }
	if refused := w.Access.Enter(&x.Connection); refused != nil {
		return refused
	}
	defer w.Access.Leave(&x.Connection)
	p.Listeners.Sockets.SetBusy(x.from.Conn, true)
	if x.http1 { // net/http notices a client's reset only while it reads, which in HTTP/2 it always does.
		defer x.from.Conn.OnFailure(x.Cancel).Stop()
	}

	_, err := w.Sessions.AwaitService(ctx, x.Service, route.KindOf(r))
	if err == nil {
		pool := w.Pools.(*pools).get(w.Sessions, poolKey{x.Service, h2c})
		defer pool.release()
		err = x.forward(ctx, pool.roundTrip, service)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		panic(http.ErrAbortHandler) // The client has gone, or has been cut off.
	}
	return problem.From(err)
}

// forward sends the request on, and its response back. It returns an error if there is no
// response and the client is still there. service is nil unless the backend is a workload's.
//
// httputil.ReverseProxy does not fit: it copies each request deeply, loses bytes that came
// with an upgrade, and ends an upgraded connection cleanly after an abort.
func (x *exchange) forward(ctx context.Context, roundTrip backend, service *route.Service) error {
	out := x.request.WithContext(ctx) // The copy shares the header, which nothing needs afterwards.
	x.rewriteRequest(out, service)
	if x.body != nil {
		defer x.body.Close()
	}
	resp, err := roundTrip(x, out)
	if err == nil {
		defer resp.Body.Close()
		x.rewriteResponse(resp, service)
		if resp.StatusCode == http.StatusSwitchingProtocols {
			err = x.switchProtocols(out, resp)
		} else {
			x.relay(resp)
		}
	}
	if err != nil {
		if x.request.Context().Err() != nil {
			panic(http.ErrAbortHandler)
		}
		x.proxy.Log.Debug("a request failed", "host", x.request.Host, "reason", err)
	}
	return err
}

// serveUpstream routes and forwards a request by the configuration of a foreign xDS server.
func (p *Proxy) serveUpstream(x *exchange) *problem.Problem {
	// As in Envoy, a route matches the path that the server will get.
	target := p.Routes.MatchWithPort(x.from.Routes, x.request.Host, x.request.URL.EscapedPath())
	x.Cluster, x.Service = target.Cluster, target.Service
	if target.Cluster == "" {
		return problem.NoRoute
	}
	p.Metrics.Opened(x.Protocol)
	defer p.Metrics.Closed(x.Protocol)
	p.Listeners.Sockets.SetBusy(x.from.Conn, true)
	address, timeout, ok := p.Upstreams.Pick(target.Cluster)
	if !ok {
		return problem.NoUpstream
	}
	ctx, cancel := context.WithCancel(context.WithValue(x.request.Context(), connectTimeoutKey{}, timeout))
	defer cancel()
	if x.http1 {
		defer x.from.Conn.OnFailure(cancel).Stop()
	}
	if target.Timeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, target.Timeout)
		defer cancel()
	}
	roundTrip := func(x *exchange, r *http.Request) (*http.Response, error) {
		r.URL.Host = address.String()
		return roundTripOn(p.upstreamTransport, x, r)
	}
	err := x.forward(ctx, roundTrip, nil)
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return problem.UpstreamTimeout
	}
	return problem.FromUpstream(err)
}

// boundUnreadBody limits how long net/http waits for the rest of a body once the exchange is over.
func (x *exchange) boundUnreadBody() {
	if x.http1 && x.request.ContentLength != 0 && (x.body == nil || !x.body.done.Load()) && x.status != http.StatusSwitchingProtocols {
		_ = x.from.Conn.SetReadDeadline(time.Now().Add(listen.HeaderTimeout)) // It fails only on a closed connection.
	}
}

// logDetails leaves the query out, because apps put their secrets there.
func (x *exchange) logDetails() []slog.Attr {
	return []slog.Attr{
		slog.String("method", x.request.Method),
		slog.String("host", x.request.Host),
		slog.String("path", x.request.URL.EscapedPath()),
		slog.Int("status", x.status),
		slog.Int64("bytes_out", x.written),
	}
}
