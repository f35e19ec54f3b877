package dataplane

import (
	"context"
	"log/slog"
	"time"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
)

// A passage carries a client's TCP connection to its end, and returns the bytes each way.
type passage func(socket.Duplex) (in, out int64, _ *problem)

// serveTCP joins a connection to a service, and returns once that is under way. TCP
// has no way to explain a refusal, so that is a reset.
func (g *Gateway) serveTCP(conn socket.Duplex, target proxyconfig.Target, fromEnvoy bool) {
	conn.ResetOnClose(true)
	g.sockets.setBusy(conn.Socket(), true)
	ctx, cancel := context.WithCancel(context.Background())
	cluster := target.Cluster
	v := &visit{
		service: target.Service, protocol: gatewaypb.Protocol_PROTOCOL_TCP,
		client: addrOf(conn.RemoteAddr()), began: time.Now(),
		cancel: func() { cancel(); conn.Abort() },
	}
	// Which ports a proxy passes on to loopback is the administrator's choice, but an Envoy opens all.
	v.onLoopback = v.client.IsLoopback() || g.config.Bind.IsLoopback() && !fromEnvoy
	finish := func(in, out int64, refused *problem) {
		if cancel(); refused != nil {
			conn.Abort()
		}
		g.record(v, cluster, refused, func() []slog.Attr { return byteCounts(in, out) })
	}
	watch := conn.Socket().OnFailure(cancel)
	carry, refused := g.backend.connect(ctx, v, cluster)
	watch.Stop()
	switch {
	case refused != nil && ctx.Err() != nil: // The client has gone, or was evicted.
		conn.Abort()
		finish(0, 0, nil)
	case refused != nil:
		finish(0, 0, refused)
	default:
		// Connecting has grown this goroutine's stack to twice what carrying needs.
		g.workers.Go(func() { finish(carry(conn)) })
	}
}

// byteCounts are the access log's details of anything but an HTTP request.
func byteCounts(in, out int64) []slog.Attr {
	return []slog.Attr{slog.Int64("bytes_in", in), slog.Int64("bytes_out", out)}
}
