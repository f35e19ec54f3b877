package dataplane

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/socket"
)

// tokenHeader carries a user token. Authorization belongs to the app.
const tokenHeader = "Warren-Token"

// An exchange is one request and its response.
type exchange struct {
	visit
	response
	request *http.Request
	origin  origin
	cluster string
	// byCookie says that the user is known from a browser's login.
	byCookie bool
}

// serveHTTP serves every HTTP port.
func (g *Gateway) serveHTTP(rw http.ResponseWriter, r *http.Request, routes string, fromEnvoy bool) {
	conn := r.Context().Value(socketKey{}).(*socket.Conn)
	x := &exchange{request: r, origin: g.originOf(r, addrOf(conn.RemoteAddr()), fromEnvoy)}
	x.visit = visit{protocol: gatewaypb.Protocol_PROTOCOL_HTTP, client: x.origin.client, began: time.Now()}
	x.response = response{writer: rw, gateway: g, conn: conn, http1: r.ProtoMajor == 1, started: x.began}
	var refused *problem
	defer x.boundUnreadBody()
	defer func() { g.record(&x.visit, x.cluster, refused, x.details) }()
	// net/http checks the method only in HTTP/1, and it goes into a request line as it is.
	if refused = errMethod; httpguts.ValidHeaderFieldName(r.Method) {
		refused = g.backend.serveHTTP(x, routes)
	}
	if refused != nil {
		x.length = 0
		refused.write(&x.response, r)
	}
}

// boundUnreadBody limits how long net/http waits for the rest of a body once the exchange is over.
func (x *exchange) boundUnreadBody() {
	if x.http1 && x.request.ContentLength != 0 && (x.body == nil || !x.body.done.Load()) && x.status != http.StatusSwitchingProtocols {
		_ = x.conn.SetReadDeadline(time.Now().Add(headerTimeout)) // It fails only on a closed connection.
	}
}

func (w *workload) serveHTTP(x *exchange) *problem {
	service := w.policy.Load().services[x.service]
	if service == nil {
		return errNoSuchHost
	}
	if token := strings.TrimSpace(x.request.Header.Get(tokenHeader)); token != "" {
		x.identify(w.gateway.table.users.Load().Verify(token))
	} else if service.GetAccess() != gatewaypb.Access_ACCESS_PUBLIC {
		if answered, refused := w.identifyBrowser(x); answered {
			return refused
		}
	}
	// HTTP/2 has no upgrades, and servers that speak h2c take HTTP/1.1 too.
	h2c := service.GetH2C() && !isUpgrade(x.request)
	x.windowed = h2c || !x.http1 && x.request.ContentLength != 0

	ctx, cancel := context.WithCancel(x.request.Context())
	defer cancel()
	x.cancel = func() { x.abort(); cancel() }
	if refused := w.enter(&x.visit); refused != nil {
		return refused
	}
	defer w.leave(&x.visit)
	w.gateway.sockets.setBusy(x.conn, true)
	if x.http1 { // net/http notices a client's reset only while it reads, and HTTP/2 always does.
		defer x.conn.OnFailure(x.cancel).Stop()
	}

	_, err := w.awaitService(ctx, x.service, mannerOf(x.request))
	if err == nil {
		pool := w.pool(poolKey{x.service, service.GetPort(), h2c})
		defer pool.release()
		if err = x.forward(ctx, pool, service); err == nil {
			return nil
		}
	}
	if ctx.Err() != nil {
		panic(http.ErrAbortHandler) // There is nobody to tell.
	}
	return explain(err)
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
