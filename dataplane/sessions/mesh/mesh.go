// Package mesh opens streams to agents that other gateways hold. Gateways speak the same
// tunnel protocol as agents, and one connection to each carries all workloads' streams.
package mesh

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/warren-rde/warren/dataplane/internal/instance"
	"github.com/warren-rde/warren/dataplane/listen"
	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// timeout bounds each wait for another gateway, which is normally a millisecond away.
	timeout = 3 * time.Second
	// redialPause keeps a gateway that is down from being dialled for each connection.
	redialPause = 250 * time.Millisecond
)

// A Mesh is this gateway's connections to the others.
type Mesh struct {
	gateway *instance.Instance
	others  gatewayList

	mu    sync.Mutex
	peers map[string]*peer // by gateway ID, while there is a connection or a recent attempt
}

// A peer is the connections to one gateway. Mesh.mu guards its fields.
type peer struct {
	// A second session is needed only when the first is full or silent.
	sessions []*tunnel.Session
	dialing  chan struct{} // closed when the running attempt is over
	// down is set from a failed attempt until a later one succeeds. Meanwhile no stream
	// waits for an attempt.
	down bool
}

// New returns a Mesh that knows no other gateway yet.
func New(gateway *instance.Instance) *Mesh {
	return &Mesh{gateway: gateway, peers: map[string]*peer{}}
}

// SetGateways takes the control plane's list of all gateways.
func (m *Mesh) SetGateways(all []routing.Endpoint) {
	others := slices.DeleteFunc(all, func(e routing.Endpoint) bool { return e.GatewayID == m.gateway.ID })
	m.others.set(others)
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, p := range m.peers {
		listed := slices.ContainsFunc(others, func(e routing.Endpoint) bool { return e.GatewayID == id })
		if !listed && !m.others.isDelisted(id) && len(p.sessions) == 0 && p.dialing == nil {
			delete(m.peers, id)
		}
	}
}

// Size returns how many gateways the control plane lists, including this one.
func (m *Mesh) Size() int {
	listed, _ := m.others.get()
	return len(listed) + 1
}

// Unreported returns the gateways that may hold an agent without this one being told,
// because one of the two has no control plane.
func (m *Mesh) Unreported() []routing.Endpoint {
	listed, delisted := m.others.get()
	if m.gateway.Uplink.Connected() {
		return delisted
	}
	return slices.Concat(listed, delisted)
}

// Connected reports whether there is a connection to a gateway that is not known to be silent.
func (m *Mesh) Connected(to routing.Endpoint) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.peers[to.GatewayID]
	return p != nil && len(p.sessions) > 0
}

// Open returns a stream that another gateway has joined to the agent. It fails with
// tunnel.NoSession if that gateway cannot be reached or does not hold the agent.
func (m *Mesh) Open(ctx context.Context, to routing.Endpoint, header Header) (opened Stream, err error) {
	attempt, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if opened.Stream, err = m.openStream(attempt, to, header.String()); err == nil {
		err = awaitAccepted(attempt, &opened)
	}
	switch code, _ := errors.AsType[tunnel.Code](err); {
	case err == nil:
		return opened, nil
	case ctx.Err() != nil:
		return Stream{}, ctx.Err()
	case slices.Contains([]tunnel.Code{tunnel.Overloaded, tunnel.Loop, tunnel.SSHOff, tunnel.UDPOff, tunnel.OtherAgent, tunnel.AgentRestarted}, code):
		return Stream{}, err
	}
	m.gateway.Metrics.MeshMisses.Inc()
	return Stream{}, tunnel.NoSession
}

func awaitAccepted(ctx context.Context, stream *Stream) error {
	raw := stream.Stream
	stop := context.AfterFunc(ctx, func() { raw.Abort(tunnel.Aborted) })
	err := stream.readAnswer()
	if !stop() {
		return ctx.Err()
	}
	if err != nil {
		raw.Abort(tunnel.Aborted)
	}
	return err
}

// Broadcast sends a header to every other gateway that it can reach, and waits for none.
func (m *Mesh) Broadcast(header Header) {
	for _, to := range slices.Concat(m.others.get()) {
		m.gateway.Workers.Go(func() {
			ctx, cancel := context.WithTimeout(m.gateway.Context, timeout)
			defer cancel()
			if stream, err := m.openStream(ctx, to, header.String()); err == nil {
				stream.Abort(tunnel.Aborted) // What came before is still delivered.
			}
		})
	}
}

// openStream opens a stream on a connection to a gateway, and dials if none takes it.
func (m *Mesh) openStream(ctx context.Context, to routing.Endpoint, header string) (*tunnel.Stream, error) {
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
			if stream, err := session.Open(ctx, header); err == nil {
				return stream, nil
			}
		}
		if dialed {
			return nil, tunnel.NoSession
		}
		if err := m.awaitSession(ctx, p, to, len(sessions)); err != nil {
			return nil, err
		}
	}
}

// awaitSession adds a session to a peer that has no more than the caller has seen, and
// returns when it is worth looking again.
func (m *Mesh) awaitSession(ctx context.Context, p *peer, to routing.Endpoint, seen int) error {
	m.mu.Lock()
	if p.dialing == nil && len(p.sessions) <= seen {
		p.dialing = make(chan struct{})
		m.gateway.Workers.Go(func() { m.connect(p, to) })
	}
	dialing, down := p.dialing, p.down
	m.mu.Unlock()
	if dialing == nil || down {
		return nil
	}
	select {
	case <-dialing:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// connect makes one attempt, and keeps the session among the peer's until it ends.
func (m *Mesh) connect(p *peer, to routing.Endpoint) {
	session, err := m.dial(to)
	if err != nil {
		m.markDown(p, to, err)
		return
	}
	defer session.Close()
	m.mu.Lock()
	close(p.dialing)
	p.sessions, p.dialing, p.down = append(slices.Clip(p.sessions), session), nil, false
	m.mu.Unlock()

	// Streams on a silent session may yet recover, but new ones go elsewhere.
	retire := func() {
		session.CloseWhenIdle()
		m.mu.Lock()
		defer m.mu.Unlock()
		p.sessions = slices.DeleteFunc(slices.Clone(p.sessions), func(s *tunnel.Session) bool { return s == session })
	}
	defer retire()
	session.OnSilence(func(bool) { retire() })
	select {
	case <-session.Done():
	case <-m.gateway.Context.Done():
	}
}

// markDown ends a failed attempt, and allows the next one after a pause.
func (m *Mesh) markDown(p *peer, to routing.Endpoint, err error) {
	delisted := m.others.isDelisted(to.GatewayID)
	m.others.markUnreachable(to.GatewayID, errors.Is(err, syscall.ECONNREFUSED))
	m.mu.Lock()
	if !p.down && !delisted {
		m.gateway.Log.Warn("cannot reach another gateway", "address", to.Address, "reason", err)
	}
	p.down = true
	close(p.dialing)
	m.mu.Unlock()

	time.Sleep(redialPause)
	m.mu.Lock()
	defer m.mu.Unlock()
	p.dialing = nil
}

func (m *Mesh) dial(to routing.Endpoint) (*tunnel.Session, error) {
	config := m.gateway.Uplink.TLS(pki.Gateway)
	if config == nil {
		return nil, errors.New("this gateway has not joined yet")
	}
	config.NextProtos = []string{listen.MeshProtocol}
	dialer := net.Dialer{Timeout: timeout}
	raw, err := dialer.DialContext(m.gateway.Context, "tcp", to.Address.String())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(m.gateway.Context, timeout)
	defer cancel()
	conn := tls.Client(socket.Wrap(raw), config)
	err = conn.HandshakeContext(ctx)
	if err == nil && conn.ConnectionState().NegotiatedProtocol != listen.MeshProtocol {
		err = errors.New("the peer does not speak " + listen.MeshProtocol)
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	return tunnel.NewMeshSession(conn, tunnel.Opener), nil
}
