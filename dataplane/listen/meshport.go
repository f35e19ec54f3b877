package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/internal/envoyconfig"
	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/usertoken"
)

// MeshProtocol is the ALPN name of the tunnel protocol between gateways.
const MeshProtocol = "warren-mesh/1"

// A meshPort accepts other gateways and stock Envoys, under mutual TLS. An Envoy is
// believed about its client's address, scheme and port, and about nothing else. Its
// traffic is checked like any client's.
type meshPort struct {
	server *Server
	http   *httpServer // for Envoys

	mu sync.Mutex
	// envoys has the certificate of each connection, so that revoking the one ends the other.
	envoys map[*socket.Conn]*usertoken.Claims
}

func (s *Server) startMeshPort() *meshPort {
	m := &meshPort{server: s, envoys: map[*socket.Conn]*usertoken.Claims{}}
	m.http = s.startHTTPServer(&proxyconfig.Listener{Routes: proxyconfig.WarrenRoutes}, s.Mesh.Addr(), true)
	s.Workers.Go(func() {
		s.accept(s.Mesh, func(raw *socket.Conn) {
			address := raw.RemoteAddr()
			if err := m.serve(raw); err != nil {
				raw.Close()
				s.Metrics.Refused("mesh_handshake")
				s.Log.Debug("refused a connection to the mesh port", "address", address, "reason", err)
			}
		})
	})
	return m
}

// serve returns an error only for a connection that it has not served. Each role has
// protocols of its own. Only a gateway may forward streams, because their access is not
// checked again.
func (m *meshPort) serve(raw *socket.Conn) error {
	s := m.server
	ctx, cancel := context.WithTimeout(s.Context, HeaderTimeout)
	defer cancel()
	isTLS, err := startsWithTLS(ctx, raw)
	if err != nil {
		return err
	}
	if !isTLS {
		return m.serveEnvoyTCP(ctx, raw)
	}

	config, err := m.tlsConfig([]string{MeshProtocol, "h2", "http/1.1"}, pki.Gateway, pki.Envoy)
	if err != nil {
		return err
	}
	conn := tls.Server(raw, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		return err
	}
	state := conn.ConnectionState()
	isGateway := pki.PeerRole(state) == pki.Gateway
	if isGateway != (state.NegotiatedProtocol == MeshProtocol) {
		return errors.New("the peer's role does not go with its protocol")
	}
	if isGateway {
		s.Sockets.SetBusy(raw, true)
		s.handlers.Gateway(conn)
		raw.Close()
		return nil
	}
	if err := m.admitEnvoy(raw, state); err != nil {
		return err
	}
	m.http.queue.put(conn)
	return nil
}

// serveEnvoyTCP reads a PROXY header, and then TLS. Anyone could have written the header,
// so it counts only once the handshake has shown who did.
func (m *meshPort) serveEnvoyTCP(ctx context.Context, raw *socket.Conn) error {
	header, err := readProxyHeader(ctx, raw)
	if err != nil {
		return err
	}
	client, destination, ok := header.TCPAddrs()
	if !ok || !header.Command.IsProxy() {
		return errors.New("its PROXY header names no TCP client")
	}
	config, err := m.tlsConfig([]string{envoyconfig.TCPProtocol}, pki.Envoy)
	if err != nil {
		return err
	}
	conn := socket.ServeTLS(raw, config, true)
	if err := conn.Session.HandshakeContext(ctx); err != nil {
		return err
	}
	if err := m.admitEnvoy(raw, conn.Session.ConnectionState()); err != nil {
		return err
	}
	raw.SetRemoteAddr(client)
	// An Envoy may name any port, because only a public TCP service has one.
	m.server.serveTCP(conn, m.server.targetOf(destination.AddrPort().Port()), true)
	return nil
}

// tlsConfig accepts only this installation's certificates, in the given roles. It fails
// until the gateway has its configuration, so that an Envoy tries another gateway.
func (m *meshPort) tlsConfig(protocols []string, peers ...pki.Role) (*tls.Config, error) {
	if !m.server.Configured.Load() {
		return nil, errors.New("this gateway has no configuration yet")
	}
	config := m.server.Uplink.TLS(peers...)
	config.NextProtos = protocols
	// Envoy tries another gateway only if this one fails the handshake.
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if m.server.refusing.Load() && !slices.Contains(hello.SupportedProtos, MeshProtocol) {
			return nil, problem.Draining
		}
		return nil, nil
	}
	return config, nil
}

// admitEnvoy tracks a connection whose handshake has shown an Envoy's certificate.
func (m *meshPort) admitEnvoy(raw *socket.Conn, state tls.ConnectionState) error {
	certificate := usertoken.OfEnvoy(state.PeerCertificates[0])
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.server.handlers.Revoked(certificate) {
		return errors.New("the Envoy's certificate is revoked")
	}
	m.envoys[raw] = certificate
	raw.OnClose(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.envoys, raw)
	})
	return nil
}

// CloseRevokedEnvoys resets the connections of Envoys whose certificates have been revoked.
func (s *Server) CloseRevokedEnvoys() {
	s.meshPort.mu.Lock()
	envoys := maps.Clone(s.meshPort.envoys) // Closing a connection takes the lock.
	s.meshPort.mu.Unlock()
	for conn, certificate := range envoys {
		if s.handlers.Revoked(certificate) {
			conn.Abort()
		}
	}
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
