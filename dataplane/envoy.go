package dataplane

import (
	"context"
	"crypto/tls"
	"errors"
	"sync"

	"github.com/warren-rde/warren/internal/envoyconfig"
	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/usertoken"
)

// envoys serves what stock Envoys forward to the mesh port. An Envoy is believed
// about its client's address, scheme and port, and about nothing else: its traffic
// enters here, and is checked like any client's.
type envoys struct {
	gateway *Gateway
	web     *webServer

	mu sync.Mutex
	// open has each connection's certificate, so that revoking that ends it.
	open map[*socket.Conn]*usertoken.Claims
}

func newEnvoys(g *Gateway) *envoys {
	e := &envoys{gateway: g, open: map[*socket.Conn]*usertoken.Claims{}}
	e.web = g.newWebServer(&proxyconfig.Listener{Routes: proxyconfig.WarrenRoutes}, g.config.Mesh.Addr(), true)
	return e
}

// admit takes on a connection whose handshake has shown an Envoy's certificate.
func (e *envoys) admit(raw *socket.Conn, state tls.ConnectionState) error {
	certificate := usertoken.OfEnvoy(state.PeerCertificates[0])
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.gateway.table.users.Load().Revoked(certificate) {
		return errors.New("the Envoy's certificate is revoked")
	}
	e.open[raw] = certificate
	raw.OnClose(func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.open, raw)
	})
	return nil
}

// recheck ends the connections of Envoys that have been revoked.
func (e *envoys) recheck() {
	var revoked []*socket.Conn
	e.mu.Lock()
	for conn, certificate := range e.open {
		if e.gateway.table.users.Load().Revoked(certificate) {
			revoked = append(revoked, conn)
		}
	}
	e.mu.Unlock()
	for _, conn := range revoked {
		conn.Abort()
	}
}

// serveTCP takes a PROXY header, and then TLS. Anyone could have written the header,
// so it counts only once the handshake has shown who did.
func (e *envoys) serveTCP(ctx context.Context, raw *socket.Conn) error {
	g := e.gateway
	header, err := takeProxyHeader(ctx, raw)
	if err != nil {
		return err
	}
	client, asked, ok := header.TCPAddrs()
	if !ok || !header.Command.IsProxy() {
		return errors.New("its PROXY header names no TCP client")
	}
	config, err := g.mesh.tlsConfig([]string{envoyconfig.TCPProtocol}, pki.Envoy)
	if err != nil {
		return err
	}
	conn := socket.ServeTLS(raw, config, true)
	if err := conn.Session.HandshakeContext(ctx); err != nil {
		return err
	}
	if err := e.admit(raw, conn.Session.ConnectionState()); err != nil {
		return err
	}
	raw.SetRemoteAddr(client)
	// Only a public TCP service has a port.
	g.serveTCP(conn, g.ports.target(asked.AddrPort().Port()), true)
	return nil
}
