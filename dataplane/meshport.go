package dataplane

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

// meshALPN names the tunnel protocol on the mesh port.
const meshALPN = "warren-mesh/1"

// serve accepts other gateways and Envoys until the mesh listener is closed.
func (m *mesh) serve() {
	g := m.gateway
	g.accept(g.config.Mesh, func(raw *socket.Conn) {
		address := raw.RemoteAddr()
		if err := m.serveConn(raw); err != nil {
			raw.Close()
			g.metrics.refusals.WithLabelValues("mesh_handshake").Inc()
			g.log.Debug("refused a connection to the mesh port", "address", address, "reason", err)
		}
	})
}

// serveConn returns an error only for a connection that it has not served. Each
// role has protocols of its own: a forwarded stream has been checked where it
// entered, so only a gateway may open one.
func (m *mesh) serveConn(raw *socket.Conn) error {
	g := m.gateway
	ctx, cancel := context.WithTimeout(g.ctx, headerTimeout)
	defer cancel()
	if isTLS, err := startsWithTLS(ctx, raw); err != nil {
		return err
	} else if !isTLS {
		return g.envoys.serveTCP(ctx, raw)
	}

	config, err := m.tlsConfig([]string{meshALPN, "h2", "http/1.1"}, pki.Gateway, pki.Envoy)
	if err != nil {
		return err
	}
	conn := tls.Server(raw, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		return err
	}
	state := conn.ConnectionState()
	switch role := pki.PeerRole(state); {
	case (role == pki.Gateway) != (state.NegotiatedProtocol == meshALPN):
		return errors.New("the peer's role does not go with its protocol")
	case role == pki.Gateway:
		g.sockets.setBusy(raw, true)
		m.servePeer(conn)
		raw.Close()
		return nil
	}
	if err := g.envoys.admit(raw, state); err != nil {
		return err
	}
	g.envoys.web.handoff.give(conn)
	return nil
}

func (m *mesh) servePeer(conn *tls.Conn) {
	var streams sync.WaitGroup
	defer streams.Wait()
	session := tunnel.OverTLS(conn, tunnel.Acceptor)
	defer session.Close()
	defer context.AfterFunc(m.gateway.ctx, session.Close)()
	for {
		stream, err := session.Accept()
		if err != nil {
			return
		}
		streams.Go(func() { m.gateway.serveHop(stream) })
	}
}

// tlsConfig admits only this installation's certificates, in the given roles. It fails
// until the gateway has its configuration, so that an Envoy tries another.
func (m *mesh) tlsConfig(protocols []string, peers ...pki.Role) (*tls.Config, error) {
	if !m.gateway.configured.Load() {
		return nil, errors.New("this gateway has no configuration yet")
	}
	config := m.gateway.uplink.TLS(peers...)
	config.NextProtos = protocols
	// Envoy tries another gateway only if this one fails the handshake.
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if m.gateway.closed.Load() && !slices.Contains(hello.SupportedProtos, meshALPN) {
			return nil, errDraining
		}
		return nil, nil
	}
	return config, nil
}

// startsWithTLS looks at a connection's first byte, and leaves it there.
func startsWithTLS(ctx context.Context, conn *socket.Conn) (bool, error) {
	const handshakeRecord = 0x16
	defer context.AfterFunc(ctx, conn.Abort)()
	first := make([]byte, 1)
	_, err := io.ReadFull(conn, first)
	conn.Unread(first)
	return first[0] == handshakeRecord, err
}
