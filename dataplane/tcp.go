package dataplane

import (
	"context"
	"log/slog"
	"time"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
)

// serveTCP joins a connection to a service. TCP has no way to explain a refusal,
// so that is a reset.
func (g *Gateway) serveTCP(conn socket.Duplex, target proxyconfig.Target) {
	conn.ResetOnClose(true)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	v := &visit{
		service: target.Service, protocol: gatewaypb.Protocol_PROTOCOL_TCP,
		client: addrOf(conn.RemoteAddr()), began: time.Now(),
		cancel: func() { cancel(); conn.Abort() },
	}
	var in, out int64
	var refused *problem
	defer func() {
		if refused != nil {
			conn.Abort()
		}
		g.record(v, target.Cluster, refused, func() []slog.Attr {
			return []slog.Attr{slog.Int64("bytes_in", in), slog.Int64("bytes_out", out)}
		})
	}()

	if g.upstreams != nil {
		in, out, refused = g.upstreams.serveTCP(conn, target.Cluster)
		return
	}
	w := g.table.workload(target.Cluster)
	if w == nil {
		refused = errNoSuchHost
		return
	}
	if refused = w.enter(v); refused != nil {
		return
	}
	defer w.leave(v)

	stream, err := w.open(ctx, v.service, v.client)
	if err != nil {
		refused = explain(err)
		return
	}
	if in, out, err = stream.Splice(conn); err != nil && out == 0 {
		refused = agentRefusal(err)
	}
}
