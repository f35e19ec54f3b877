// Package tcpproxy is the gateway's last stage for byte streams. It joins a client to a
// service, whether the client came to a TCP port, by "warren connect", or through another gateway.
package tcpproxy

import (
	"context"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/proxy"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

// A Proxy carries byte streams.
type Proxy struct {
	*proxy.Stages
	upstreamConnections atomic.Int64
}

// New returns a Proxy.
func New(stages *proxy.Stages) *Proxy { return &Proxy{Stages: stages} }

// A relay carries a client's connection to its end, and returns the bytes each way.
type relay func(client socket.Duplex) (in, out int64, _ *problem.Problem)

// Serve joins a connection on a TCP port to its service, and returns once that is under way.
// TCP has no way to explain a refusal, so a refusal is a reset.
func (p *Proxy) Serve(conn socket.Duplex, target proxyconfig.Target, client netip.Addr, onLoopback bool) {
	ctx, cancel := context.WithCancel(context.Background())
	c := &access.Connection{
		Cluster: target.Cluster, Service: target.Service, Protocol: gatewaypb.Protocol_PROTOCOL_TCP,
		Client: client, OnLoopback: onLoopback, Began: time.Now(),
		Cancel: func() { cancel(); conn.Abort() },
	}
	watch := conn.Socket().OnFailure(cancel)
	relayData, refused := p.connect(ctx, c)
	watch.Stop()
	if refused != nil {
		if ctx.Err() != nil {
			refused = nil // The client has gone, or has lost its access.
		}
		c.Cancel()
		p.record(c, refused, 0, 0)
		return
	}
	// A new goroutine carries the data, because connecting has grown this one's stack to
	// twice what that needs.
	p.Workers.Go(func() {
		in, out, refused := relayData(conn)
		cancel()
		if refused != nil {
			conn.Abort()
		}
		p.record(c, refused, in, out)
	})
}

// connect authorises a connection, waits for its workload, and opens a stream to the service.
func (p *Proxy) connect(ctx context.Context, c *access.Connection) (relay, *problem.Problem) {
	if p.Upstreams != nil {
		return p.connectUpstream(ctx, c)
	}
	w, refused := p.enter(c)
	if refused != nil {
		return nil, refused
	}
	stream, err := w.Sessions.Open(ctx, c.Service, c.Client)
	if err != nil {
		w.Access.Leave(c)
		return nil, problem.From(err)
	}
	return func(client socket.Duplex) (int64, int64, *problem.Problem) {
		defer w.Access.Leave(c)
		in, out, err := stream.Splice(client)
		if err != nil && out == 0 {
			return in, out, problem.FromAgent(err)
		}
		if resumable, ok := stream.(*tunnel.Resumable); ok && err == nil {
			_ = resumable.Wait(ctx) // Until the agent has confirmed the last bytes, they depend on this gateway.
		}
		return in, out, nil
	}, nil
}

// enter finds a connection's workload, and has that admit the connection.
func (p *Proxy) enter(c *access.Connection) (*proxy.Workload, *problem.Problem) {
	w := p.Workload(c.Cluster)
	if w == nil {
		return nil, problem.NoSuchHost
	}
	return w, w.Access.Enter(c)
}

func (p *Proxy) record(c *access.Connection, refused *problem.Problem, in, out int64) {
	p.Authorizer.Record(c, refused, func() []slog.Attr {
		return []slog.Attr{slog.Int64("bytes_in", in), slog.Int64("bytes_out", out)}
	})
}
