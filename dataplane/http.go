package dataplane

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

// tokenHeader carries a user token. Authorization belongs to the app.
const tokenHeader = "Warren-Token"

// httpProxy serves every HTTP port.
type httpProxy struct {
	gateway  *Gateway
	api      *apiProxy
	buffers  bufferPool
	template httputil.ReverseProxy
}

func newHTTPProxy(g *Gateway) *httpProxy {
	p := &httpProxy{gateway: g, api: newAPIProxy(g.uplink)}
	p.template = httputil.ReverseProxy{BufferPool: &p.buffers, ErrorLog: slog.NewLogLogger(g.log.Handler(), slog.LevelDebug)}
	return p
}

// An exchange is one request and its response.
type exchange struct {
	visit
	response
	request  *http.Request
	origin   origin
	refused  *problem
	replayed bool
}

func (p *httpProxy) serve(rw http.ResponseWriter, r *http.Request, routes string, fromEnvoy bool) {
	g := p.gateway
	conn := r.Context().Value(socketKey{}).(*socket.Conn)
	path := r.URL.Path
	if g.upstreams != nil {
		path = r.URL.EscapedPath() // As in Envoy, a route matches what the server will get.
	}
	target := g.table.route(routes, r.Host, path)
	x := &exchange{request: r, origin: g.originOf(r, addrOf(conn.RemoteAddr()), fromEnvoy)}
	x.visit = visit{service: target.Service, protocol: gatewaypb.Protocol_PROTOCOL_HTTP, client: x.origin.client, began: time.Now()}
	x.response = response{ResponseWriter: rw, gateway: g, conn: conn, http1: r.ProtoMajor == 1, started: x.began}
	defer func() { g.record(&x.visit, target.Cluster, x.refused, x.details) }()

	switch {
	case g.upstreams != nil:
		g.upstreams.serveHTTP(x, target)
	case target.Agents:
		if x.refused = g.acceptWebSocket(rw, r, x.client); x.refused == nil {
			x.status = http.StatusSwitchingProtocols
		}
	case target.Cluster == proxyconfig.ControlPlaneCluster && isUpgrade(r):
		x.refused = errNotAgentPath
	case target.Cluster == proxyconfig.ControlPlaneCluster:
		p.forward(x, r, p.api, nil, func(error) *problem { return errNoControlPlane })
	default:
		p.serveWorkload(x, g.table.workload(target.Cluster))
	}
	if x.refused != nil {
		x.refused.write(&x.response, r)
	}
}

func (p *httpProxy) serveWorkload(x *exchange, w *workload) {
	if w == nil {
		x.refused = errNoSuchHost
		return
	}
	if token := strings.TrimSpace(x.request.Header.Get(tokenHeader)); token != "" {
		if x.user, x.tokenErr = p.gateway.table.users.Load().Verify(token); x.tokenErr != nil {
			x.user = nil
		}
	}
	service := w.policy.Load().services[x.service]
	if service == nil {
		x.refused = errNoSuchHost
		return
	}
	// HTTP/2 has no upgrades, and servers that speak h2c take HTTP/1.1 too.
	h2c := service.GetH2C() && !isUpgrade(x.request)
	x.windowed = h2c || !x.http1 && x.request.ContentLength != 0

	ctx, cancel := context.WithCancel(x.request.Context())
	defer cancel()
	x.cancel = func() { x.abort(); cancel() }
	if x.refused = w.enter(&x.visit); x.refused != nil {
		return
	}
	defer w.leave(&x.visit)

	if _, err := w.awaitService(ctx, x.service, mannerOf(x.request)); ctx.Err() != nil {
		panic(http.ErrAbortHandler) // There is nobody to tell.
	} else if err != nil {
		x.refused = explain(err)
		return
	}
	pool := w.pool(poolKey{x.service, service.GetPort(), h2c})
	defer pool.release()
	if !h2c {
		ctx = httptrace.WithClientTrace(context.WithValue(ctx, exchangeKey{}, x), &httptrace.ClientTrace{
			GotConn: func(info httptrace.GotConnInfo) { x.stream.Store(info.Conn.(*tunnel.Stream)) },
		})
	}
	p.forward(x, x.request.WithContext(ctx), pool.transport, service, explain)
}

type exchangeKey struct{}

// limitReplay is the one hook in which an http.Transport can be stopped before
// each attempt. By itself it repeats an idempotent request on every pooled
// connection that fails. That is right only when the app closed an idle
// connection just as the request set out, and then only once.
func limitReplay(r *http.Request) (*url.URL, error) {
	x, _ := r.Context().Value(exchangeKey{}).(*exchange)
	if x == nil || x.stream.Load() == nil {
		return nil, nil
	}
	if last := x.stream.Load(); x.replayed || !last.EndedCleanly() {
		return nil, cmp.Or(last.Lost(), error(tunnel.Aborted))
	}
	x.replayed = true
	return nil, nil
}

// forward sends a request on, and its response back.
func (p *httpProxy) forward(x *exchange, r *http.Request, to http.RoundTripper, service *service, explain func(error) *problem) {
	if r.ContentLength != 0 && x.http1 {
		// An app may answer while it is still reading.
		_ = http.NewResponseController(x.ResponseWriter).EnableFullDuplex() // HTTP/1 supports it.
		x.body = &requestBody{ReadCloser: r.Body}
		r = r.WithContext(r.Context())
		r.Body = x.body
	}
	proxy := p.template
	proxy.Transport = to
	proxy.Rewrite = func(pr *httputil.ProxyRequest) { rewriteRequest(pr, x.origin, service) }
	proxy.ModifyResponse = func(resp *http.Response) error {
		rewriteResponse(resp, r.Host, x.origin, service)
		x.length = resp.ContentLength
		return nil
	}
	proxy.ErrorHandler = func(_ http.ResponseWriter, _ *http.Request, err error) {
		if r.Context().Err() != nil || x.status != 0 {
			panic(http.ErrAbortHandler) // There is nobody to tell.
		}
		p.gateway.log.Debug("a request failed", "host", r.Host, "reason", err)
		x.refused = explain(err)
	}

	// In HTTP/1.0 a close can pass for the end of the response. If that breaks off,
	// the proxy panics and the reset stays armed.
	old := !r.ProtoAtLeast(1, 1)
	if old {
		x.conn.ResetOnClose(true)
	}
	proxy.ServeHTTP(&x.response, r)
	if old {
		x.conn.ResetOnClose(false)
	}
}

// details leaves the query out, which is where apps put their secrets.
func (x *exchange) details() []slog.Attr {
	return []slog.Attr{
		slog.String("method", x.request.Method),
		slog.String("host", x.request.Host),
		slog.String("path", x.request.URL.EscapedPath()),
		slog.Int("status", x.status),
		slog.Int64("bytes_out", x.written),
	}
}

// requestBody notes whether a body has been read to its end.
type requestBody struct {
	io.ReadCloser
	done atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		b.done.Store(true)
	}
	return n, err
}

// bufferPool lends ReverseProxy its copy buffers.
type bufferPool struct{ pool sync.Pool }

type copyBuffer [32 << 10]byte

func (p *bufferPool) Get() []byte {
	if b, ok := p.pool.Get().(*copyBuffer); ok {
		return b[:]
	}
	return new(copyBuffer)[:]
}

func (p *bufferPool) Put(b []byte) { p.pool.Put((*copyBuffer)(b)) }
