package dataplane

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
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

// A port is one open listener: for a TCP service, for HTTP, or for QUIC.
type port struct {
	gateway *Gateway
	spec    atomic.Pointer[proxyconfig.Listener]

	tcp  net.Listener
	quic *tunnel.QUICListener
	web  *webServer // nil unless the port serves HTTP
}

func (g *Gateway) listen(spec *proxyconfig.Listener) (*port, error) {
	p := &port{gateway: g}
	p.spec.Store(spec)
	address := netip.AddrPortFrom(cmp.Or(spec.Address, g.config.Bind), spec.Port)
	if g.config.XDSServer == nil && spec.Address.IsLoopback() && g.config.Bind.IsLoopback() {
		address = netip.AddrPortFrom(g.config.Bind, spec.Port) // Any address on loopback will do.
	}
	if spec.QUIC {
		return p, p.listenQUIC(address)
	}

	if !g.sockets.addListener() {
		return nil, errors.New("the gateway has no file descriptor to spare; " + descriptors.Advice)
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false) // It takes fewer socket options and more time.
	var err error
	if p.tcp, err = config.Listen(g.ctx, "tcp", address.String()); err != nil {
		g.sockets.removeListener()
		return nil, descriptors.Explain(err)
	}
	if spec.Routes != "" {
		p.web = g.newWebServer(spec, p.tcp.Addr(), false)
	}
	g.workers.Go(func() {
		defer g.sockets.removeListener()
		g.accept(p.tcp, p.serve)
	})
	return p, nil
}

func (p *port) listenQUIC(address netip.AddrPort) error {
	g := p.gateway
	key := g.table.secret(proxyconfig.QUICResetSecret).Bytes
	if len(key) != 32 {
		return errors.New("the key for QUIC has not arrived yet")
	}
	udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
	if err != nil {
		return err
	}
	if p.quic, err = tunnel.ListenQUIC(udp, g.table.tlsConfig(p.spec.Load()), [32]byte(key)); err != nil {
		return err
	}
	g.workers.Go(func() { g.acceptQUIC(p.quic) })
	return nil
}

// update points a TCP port elsewhere without closing it. It returns false if
// more than that has changed.
func (p *port) update(spec *proxyconfig.Listener) bool {
	was := *p.spec.Load()
	if was.Target = spec.Target; was != *spec {
		return false
	}
	p.spec.Store(spec)
	return true
}

// accept hands each connection to serve, on a goroutine of its own.
func (g *Gateway) accept(l net.Listener, serve func(*socket.Conn)) {
	pause := backoff.Backoff{Min: 10 * time.Millisecond, Max: time.Second}
	for {
		conn, err := l.Accept()
		if err == nil {
			pause.Reset()
			if conn := socket.Wrap(conn); g.addSocket(conn) {
				g.workers.Go(func() { serve(conn) })
			}
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if descriptors.Exhausted(err) && g.sockets.shed() { // Something else has used up the reserve.
			g.metrics.shed.Inc()
			g.warnOfShortage()
			continue
		}
		g.log.Warn("cannot accept a connection", "reason", descriptors.Explain(err))
		pause.Wait(g.ctx)
	}
}

// addSocket resets a connection for which there is no descriptor to spare.
func (g *Gateway) addSocket(conn *socket.Conn) bool {
	added, shed := g.sockets.add(conn)
	if shed {
		g.metrics.shed.Inc()
	}
	if !added {
		g.metrics.refusals.WithLabelValues(errDescriptors.reason).Inc()
		conn.Abort()
	}
	if shed || !added {
		g.warnOfShortage()
	}
	return added
}

func (p *port) serve(conn *socket.Conn) {
	g := p.gateway
	if g.config.ProxyProtocol && g.trusts(addrOf(conn.RemoteAddr())) && !g.readProxyHeader(conn) {
		conn.Abort()
		return
	}
	switch spec := p.spec.Load(); {
	case p.web != nil:
		p.web.serve(conn)
	case spec.Certificate != "":
		g.serveTLS(conn, spec)
	default:
		g.serveTCP(conn, spec.Target, false)
	}
}

// serveTLS is serveTCP for a port that ends TLS.
func (g *Gateway) serveTLS(raw *socket.Conn, spec *proxyconfig.Listener) {
	config := g.table.tlsConfig(spec)
	config.NextProtos = nil
	ctx, cancel := context.WithTimeout(g.ctx, headerTimeout)
	defer cancel()
	if conn := socket.ServeTLS(raw, config, false); conn.Session.HandshakeContext(ctx) == nil {
		g.serveTCP(conn, spec.Target, false)
	} else {
		raw.Close()
	}
}

func (p *port) stopAccepting() {
	if p.quic != nil {
		p.quic.StopAccepting()
	} else {
		p.tcp.Close()
	}
}

// close leaves a TCP service's connections running: they belong to the service,
// and end with it.
func (p *port) close() {
	p.stopAccepting()
	if p.quic != nil {
		p.quic.Close()
	}
	if p.web != nil {
		p.web.server.Close()
	}
}

// retire is close for a port that has left the configuration. Requests that are
// running get as long to finish as at a shutdown.
func (p *port) retire() {
	if p.web == nil {
		p.close()
		return
	}
	g := p.gateway
	p.stopAccepting()
	g.workers.Go(func() {
		ctx, cancel := context.WithTimeout(g.ctx, g.config.DrainTimeout)
		defer cancel()
		p.web.finish(ctx)
		p.close()
	})
}
