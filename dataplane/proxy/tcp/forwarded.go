package tcpproxy

import (
	"context"
	"crypto/tls"
	"errors"
	"sync"
	"time"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/sessions/mesh"
	"github.com/warren-rde/warren/internal/tunnel"
)

// ServeGateway serves the streams that another gateway forwards, until its connection ends.
func (p *Proxy) ServeGateway(conn *tls.Conn) {
	var streams sync.WaitGroup
	defer streams.Wait()
	session := tunnel.NewMeshSession(conn, tunnel.Acceptor)
	defer session.Close()
	defer context.AfterFunc(p.Context, session.Close)()
	for {
		stream, err := session.Accept()
		if err != nil {
			return
		}
		streams.Go(func() { p.serveForwarded(stream) })
	}
}

// serveForwarded joins a forwarded stream to an agent that is connected here.
func (p *Proxy) serveForwarded(stream *tunnel.Stream) {
	defer stream.Abort(tunnel.NoSession) // This does nothing to a stream that has ended.
	line, err := stream.ReadName()
	if err != nil {
		return
	}
	header, err := mesh.ParseHeader(line)
	if err != nil {
		return
	}
	w := p.Workload(header.Cluster)
	if w == nil || w.Sessions.UID() != header.UID {
		return
	}
	if header.Service == mesh.LostService {
		w.Sessions.DropSession(header.Agent)
		return
	}

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stream.OnAbort(cancel)
	// Whether a resumable connection may go on is for the gateway where it entered to say.
	cutCode := tunnel.Aborted
	if header.Resumable {
		cutCode = tunnel.UpstreamLost
	}
	c := &access.Connection{
		Cluster: header.Cluster, Service: header.Service, Protocol: access.Forwarded, Client: header.Client, Began: time.Now(),
		Movable: header.UDP, Cancel: func() { cancel(); stream.Abort(cutCode) },
	}
	if refused := w.Access.Enter(c); refused != nil {
		// Any refusal but a limit means that one of the two gateways is a change behind,
		// and the other will try again.
		if refused == problem.ClientLimit || refused == problem.WorkloadLimit {
			stream.Abort(tunnel.Overloaded)
		}
		return
	}
	defer w.Access.Leave(c)

	agent, err := w.Sessions.OpenLocal(ctx, header)
	if err != nil {
		if code, ok := errors.AsType[tunnel.Code](err); ok {
			stream.Abort(code)
		}
		return
	}
	if _, err := stream.Write(agent.Answer()); err != nil {
		agent.Abort(tunnel.Aborted)
		return
	}
	var in, out int64
	switch {
	case header.UDP:
		in, out, _ = tunnel.RelayFlows(stream, agent.Stream)
	case agent.Agent == "":
		in, out, _ = agent.SpliceStream(stream) // The two ends have learnt of any error.
	default:
		w.Access.SetMovable(c)
		in, out = relayForwarded(ctx, stream, agent.Stream)
	}
	p.record(c, nil, in, out)
}

// relayForwarded passes on the request that starts a path, and then the rest.
func relayForwarded(ctx context.Context, stream, agent *tunnel.Stream) (in, out int64) {
	stream.OnAbort(func() {}) // The relay passes an abort on, where ending ctx would only drop the path.
	request, err := stream.ReadRequest()
	if err != nil {
		stream.Abort(tunnel.UpstreamLost)
		agent.Abort(tunnel.UpstreamLost)
		return 0, 0
	}
	_ = agent.WriteRequest(request)               // The relay gets the stream's error.
	in, out, _ = tunnel.Relay(ctx, stream, agent) // The two ends have learnt of any error.
	return in, out
}
