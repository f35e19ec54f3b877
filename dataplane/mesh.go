package dataplane

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// meshTimeout bounds each wait for another gateway, which is normally a
	// millisecond away.
	meshTimeout = 3 * time.Second
	// redialPause spares a gateway that is down an attempt for each connection.
	redialPause = 250 * time.Millisecond
)

// mesh connects this gateway with the others, by the same protocol that agents
// speak. One connection to each carries all workloads' streams.
type mesh struct {
	gateway *Gateway
	roster  roster

	mu    sync.Mutex
	peers map[string]*peer // by gateway ID, while there is a connection or a recent attempt
}

// A peer is the connections to one gateway. Its fields are guarded by mesh.mu.
type peer struct {
	// A second session is needed only when the first is full or silent.
	sessions []*tunnel.Session
	dialing  chan struct{} // closed when the running attempt is over
	// down is set from a failed attempt until a later one succeeds. Nobody waits
	// for attempts meanwhile.
	down bool
}

func newMesh(g *Gateway) *mesh { return &mesh{gateway: g, peers: map[string]*peer{}} }

func (m *mesh) setGateways(all []routing.Endpoint) {
	others := slices.DeleteFunc(all, func(e routing.Endpoint) bool { return e.GatewayID == m.gateway.id })
	m.roster.set(others)
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, p := range m.peers {
		listed := slices.ContainsFunc(others, func(e routing.Endpoint) bool { return e.GatewayID == id })
		if !listed && !m.roster.isStray(id) && len(p.sessions) == 0 && p.dialing == nil {
			delete(m.peers, id)
		}
	}
}

// open returns a stream that another gateway has joined to the agent. It fails
// with tunnel.NoSession if that cannot be reached or does not hold the agent.
func (m *mesh) open(ctx context.Context, to routing.Endpoint, h hop) (*tunnel.Stream, error) {
	attempt, cancel := context.WithTimeout(ctx, meshTimeout)
	defer cancel()
	stream, err := m.start(attempt, to, h.String())
	if err == nil {
		err = awaitAccepted(attempt, stream)
	}
	switch {
	case err == nil:
		return stream, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, tunnel.Overloaded), errors.Is(err, tunnel.Loop):
		return nil, err
	}
	m.gateway.metrics.stale.Inc()
	return nil, tunnel.NoSession
}

func awaitAccepted(ctx context.Context, stream *tunnel.Stream) error {
	stop := context.AfterFunc(ctx, func() { stream.Abort(tunnel.Aborted) })
	_, err := io.ReadFull(stream, make([]byte, 1))
	if !stop() {
		return ctx.Err()
	}
	if err != nil {
		stream.Abort(tunnel.Aborted)
	}
	return err
}

// start opens a stream on a connection to a gateway, dialling if need be.
func (m *mesh) start(ctx context.Context, to routing.Endpoint, line string) (*tunnel.Stream, error) {
	for dialed := false; ; dialed = true {
		m.mu.Lock()
		p := m.peers[to.GatewayID]
		if p == nil {
			p = &peer{}
			m.peers[to.GatewayID] = p
		}
		sessions := p.sessions
		m.mu.Unlock()

		for _, session := range sessions {
			if stream, err := session.Open(ctx, line); err == nil {
				return stream, nil
			}
		}
		if dialed {
			return nil, tunnel.NoSession
		}
		select {
		case <-m.dial(p, to, len(sessions)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// dial adds a session to a peer that was seen to have too few, and returns a
// channel that is closed when it is worth looking again.
func (m *mesh) dial(p *peer, to routing.Endpoint, seen int) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.dialing == nil && len(p.sessions) <= seen {
		p.dialing = make(chan struct{})
		m.gateway.workers.Go(func() { m.connect(p, to) })
	}
	if p.dialing != nil && !p.down {
		return p.dialing
	}
	now := make(chan struct{})
	close(now)
	return now
}

// connect makes one attempt, and looks after the session until it ends.
func (m *mesh) connect(p *peer, to routing.Endpoint) {
	g := m.gateway
	session, err := m.newSession(to)
	stray := m.roster.isStray(to.GatewayID)
	if err != nil {
		m.roster.unreachable(to.GatewayID, errors.Is(err, syscall.ECONNREFUSED))
	}

	m.mu.Lock()
	if err != nil && !p.down && !stray {
		g.log.Warn("cannot reach another gateway", "address", to.Address, "reason", err)
	}
	if p.down = err != nil; err == nil {
		p.sessions = append(slices.Clip(p.sessions), session)
	}
	close(p.dialing)
	m.mu.Unlock()
	if err != nil {
		time.Sleep(redialPause)
	}
	m.mu.Lock()
	p.dialing = nil
	m.mu.Unlock()
	if err != nil {
		return
	}

	// Streams on a silent session may yet recover, but new ones go elsewhere.
	retire := func() {
		session.CloseWhenIdle()
		m.mu.Lock()
		defer m.mu.Unlock()
		p.sessions = slices.DeleteFunc(slices.Clone(p.sessions), func(s *tunnel.Session) bool { return s == session })
	}
	session.OnSilence(func(bool) { retire() })
	select {
	case <-session.Done():
	case <-g.ctx.Done():
	}
	retire()
	session.Close()
}

func (m *mesh) newSession(to routing.Endpoint) (*tunnel.Session, error) {
	config := m.gateway.uplink.TLS(pki.Gateway)
	if config == nil {
		return nil, errors.New("this gateway has not joined yet")
	}
	config.NextProtos = []string{meshALPN}
	dialer := net.Dialer{Timeout: meshTimeout}
	raw, err := dialer.DialContext(m.gateway.ctx, "tcp", to.Address.String())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(m.gateway.ctx, meshTimeout)
	defer cancel()
	conn := tls.Client(socket.Wrap(raw), config)
	if err = conn.HandshakeContext(ctx); err == nil && conn.ConnectionState().NegotiatedProtocol != meshALPN {
		err = errors.New("the peer does not speak " + meshALPN)
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	return tunnel.OverTLS(conn, tunnel.Opener), nil
}
