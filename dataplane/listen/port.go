package listen

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/fdstore"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/internal/udp"
)

var errNoDescriptor = errors.New("the gateway has no file descriptor to spare; " + descriptors.Advice)

// A port is one open listener: for a TCP or UDP service, for HTTP, or for QUIC.
type port struct {
	server *Server
	spec   atomic.Pointer[proxyconfig.Listener]

	tcp  *fdstore.Listener
	udp  *udp.Listener
	quic *tunnel.QUICListener
	http *httpServer // nil unless the port serves HTTP
}

func (s *Server) listen(spec *proxyconfig.Listener) (*port, error) {
	p := &port{server: s}
	p.spec.Store(spec)
	address := cmp.Or(spec.Address, s.Bind)
	if !s.Foreign && address.IsLoopback() && s.Bind.IsLoopback() {
		address = s.Bind // Warren's control plane means any address on loopback.
	}
	if spec.QUIC {
		return p, p.listenQUIC(netip.AddrPortFrom(address, spec.Port))
	}
	if spec.UDP {
		return p, p.listenUDP(netip.AddrPortFrom(address, spec.Port))
	}
	return p, p.listenTCP(netip.AddrPortFrom(address, spec.Port))
}

func (p *port) listenTCP(address netip.AddrPort) (err error) {
	s := p.server
	if !s.Sockets.addListener() {
		return errNoDescriptor
	}
	p.tcp, err = s.Store.Listen(s.Context, address)
	if err != nil {
		s.Sockets.removeListener()
		return descriptors.Explain(err)
	}
	if spec := p.spec.Load(); spec.Routes != "" {
		p.http = s.startHTTPServer(spec, p.tcp.Addr(), false)
	}
	s.Workers.Go(func() {
		defer s.Sockets.removeListener()
		s.accept(p.tcp, p.serve)
	})
	return nil
}

func (p *port) listenUDP(address netip.AddrPort) (err error) {
	s := p.server
	if !s.Sockets.addListener() {
		return errNoDescriptor
	}
	p.udp, err = udp.Listen("udp", address)
	if err != nil {
		s.Sockets.removeListener()
		return descriptors.Explain(err)
	}
	s.Workers.Go(func() {
		defer s.Sockets.removeListener()
		s.handlers.UDP(p.udp, p.spec.Load().Target, s.Bind.IsLoopback())
	})
	return nil
}

func (p *port) listenQUIC(address netip.AddrPort) error {
	s := p.server
	key := s.Secrets.get(proxyconfig.QUICResetSecret).Bytes
	if len(key) != 32 {
		return errors.New("the key for QUIC has not arrived yet")
	}
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
	if err != nil {
		return err
	}
	p.quic, err = tunnel.ListenQUIC(conn, s.Secrets.tlsConfig(p.spec.Load()), [32]byte(key))
	if err != nil {
		return err
	}
	s.Workers.Go(func() { s.handlers.QUIC(p.quic) })
	return nil
}

// accept hands each connection to serve, on a goroutine of its own, until l is closed.
func (s *Server) accept(l net.Listener, serve func(*socket.Conn)) {
	pause := backoff.Backoff{Min: 10 * time.Millisecond, Max: time.Second}
	for {
		raw, err := l.Accept()
		switch {
		case err == nil:
			pause.Reset()
			if conn := socket.Wrap(raw); s.Sockets.admit(conn) {
				s.Workers.Go(func() { serve(conn) })
			}
		case errors.Is(err, net.ErrClosed):
			return
		case descriptors.Exhausted(err) && s.Sockets.shedOldest(): // Something else has used up the reserve.
			s.Sockets.reportShed()
		default:
			s.Log.Warn("cannot accept a connection", "reason", descriptors.Explain(err))
			pause.Wait(s.Context)
		}
	}
}

func (p *port) serve(conn *socket.Conn) {
	s := p.server
	if s.ProxyProtocol && s.trusts(AddrOf(conn.RemoteAddr())) && !s.applyProxyHeader(conn) {
		conn.Abort()
		return
	}
	spec := p.spec.Load()
	switch {
	case p.http != nil:
		p.http.serve(conn)
	case spec.Certificate != "":
		s.serveTLS(conn, spec)
	default:
		s.serveTCP(conn, spec.Target, false)
	}
}

// serveTLS is serveTCP for a port that ends TLS.
func (s *Server) serveTLS(raw *socket.Conn, spec *proxyconfig.Listener) {
	config := s.Secrets.tlsConfig(spec)
	config.NextProtos = nil
	ctx, cancel := context.WithTimeout(s.Context, HeaderTimeout)
	defer cancel()
	conn := socket.ServeTLS(raw, config, false)
	if err := conn.Session.HandshakeContext(ctx); err != nil {
		raw.Close()
		return
	}
	s.serveTCP(conn, spec.Target, false)
}

func (s *Server) serveTCP(conn socket.Duplex, target proxyconfig.Target, fromEnvoy bool) {
	conn.ResetOnClose(true)
	s.Sockets.SetBusy(conn.Socket(), true)
	client := AddrOf(conn.RemoteAddr())
	// The administrator chooses which ports a proxy passes on to loopback, but an Envoy passes on all.
	s.handlers.TCP(conn, target, client, client.IsLoopback() || s.Bind.IsLoopback() && !fromEnvoy)
}

// retarget points a port elsewhere without closing it. It returns false if more than
// the target has changed. A UDP port is closed even for that, because its flows must end.
func (p *port) retarget(spec *proxyconfig.Listener) bool {
	current := *p.spec.Load()
	if !current.UDP {
		current.Target = spec.Target
	}
	if current != *spec {
		return false
	}
	p.spec.Store(spec)
	return true
}

func (p *port) stopAccepting() {
	switch {
	case p.quic != nil:
		p.quic.StopAccepting()
	case p.udp != nil:
		p.udp.Close() // Its clients' next datagrams start new flows elsewhere.
	default:
		p.tcp.Close()
	}
}

// close leaves a TCP service's connections running, because they belong to the service
// and end with it.
func (p *port) close() {
	p.stopAccepting()
	if p.quic != nil {
		p.quic.Close()
	}
	if p.http != nil {
		p.http.server.Close()
	}
}

// retire closes a port that has left the configuration. Running requests get as long
// to finish as at a shutdown.
func (p *port) retire() {
	if p.tcp != nil {
		p.tcp.Withdraw()
	}
	if p.http == nil {
		p.close()
		return
	}
	p.server.Workers.Go(func() {
		ctx, cancel := context.WithTimeout(p.server.Context, p.server.DrainTimeout)
		defer cancel()
		p.http.finishRequests(ctx)
		p.close()
	})
}
