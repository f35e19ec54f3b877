package tcpproxy

import (
	"context"
	"net"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

// UpstreamConnections counts the connections to a foreign xDS server's clusters, which no workload counts.
func (p *Proxy) UpstreamConnections() int { return int(p.upstreamConnections.Load()) }

// connectUpstream dials an endpoint of a foreign xDS server's cluster.
func (p *Proxy) connectUpstream(ctx context.Context, c *access.Connection) (relay, *problem.Problem) {
	address, timeout, ok := p.Upstreams.Pick(c.Cluster)
	if !ok {
		return nil, problem.NoUpstream
	}
	defer context.AfterFunc(p.Context, c.Cancel)()
	p.upstreamConnections.Add(1)
	raw, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", address.String())
	if err != nil {
		p.upstreamConnections.Add(-1)
		return nil, problem.FromUpstream(err)
	}
	return func(client socket.Duplex) (in, out int64, _ *problem.Problem) {
		defer p.upstreamConnections.Add(-1)
		p.Metrics.Opened(c.Protocol)
		defer p.Metrics.Closed(c.Protocol)
		server := socket.Wrap(raw)
		defer context.AfterFunc(p.Context, func() { client.Abort(); server.Abort() })()
		defer client.Socket().OnFailure(func() {
			if _, complete := client.Failed(); !complete {
				server.Abort() // The server may have stopped reading.
			}
		}).Stop()
		in, out, _ = tunnel.Join(server, client) // The two ends have learnt of any error.
		return in, out, nil
	}, nil
}
