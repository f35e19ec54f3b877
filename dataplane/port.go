package dataplane

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
)

// Limits on HTTP clients. Nothing limits how long a request or response runs.
const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	// idleTimeout is longer than browsers' and load balancers', so that they are
	// the ones to close and never send a request into a closing connection.
	idleTimeout = 15 * time.Minute
)

// A port is one open listener: for a TCP service, for HTTP, or for QUIC.
type port struct {
	gateway *Gateway
	spec    atomic.Pointer[proxyconfig.Listener]

	tcp  net.Listener
	quic *tunnel.QUICListener

	// Only for HTTP.
	server   *http.Server
	tls      *tls.Config
	handoff  *handoff
	finished atomic.Bool
}

func (g *Gateway) listen(spec *proxyconfig.Listener) (*port, error) {
	p := &port{gateway: g}
	p.spec.Store(spec)
	address := netip.AddrPortFrom(g.config.Bind, spec.Port).String()
	if spec.QUIC {
		return p, p.listenQUIC(address)
	}

	var config net.ListenConfig
	config.SetMultipathTCP(false) // It takes fewer socket options and more time.
	var err error
	if p.tcp, err = config.Listen(g.ctx, "tcp", address); err != nil {
		return nil, err
	}
	if spec.Routes != "" {
		p.startHTTP(spec)
	}
	g.workers.Go(func() { g.accept(p.tcp, p.serve) })
	return p, nil
}

func (p *port) listenQUIC(address string) error {
	g := p.gateway
	key := g.table.secret(proxyconfig.QUICResetSecret).Bytes
	if len(key) != 32 {
		return errors.New("the key for QUIC has not arrived yet")
	}
	udp, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	if p.quic, err = tunnel.ListenQUIC(udp, g.table.tlsConfig(p.spec.Load().Certificate), [32]byte(key)); err != nil {
		return err
	}
	g.workers.Go(func() { g.acceptQUIC(p.quic) })
	return nil
}

type socketKey struct{}

func (p *port) startHTTP(spec *proxyconfig.Listener) {
	g := p.gateway
	if spec.Certificate != "" {
		p.tls = g.table.tlsConfig(spec.Certificate)
	}
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	p.handoff = &handoff{addr: p.tcp.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})}
	p.server = &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.http.serve(w, r, spec.Routes) }),
		Protocols:         protocols,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		// A few stalled uploads must not use up the window of a whole connection.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20, MaxReceiveBufferPerConnection: 4<<20 - 1},
		// What it logs are clients' mistakes, such as failed handshakes.
		ErrorLog: slog.NewLogLogger(g.log.Handler(), slog.LevelDebug),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, socketKey{}, socket.Beneath(conn))
		},
	}
	g.workers.Go(func() { _ = p.server.Serve(p.handoff) }) // It ends when it is closed.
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
			g.workers.Go(func() { serve(socket.Wrap(conn)) })
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		// Most likely there are no descriptors left, which passes.
		g.log.Warn("cannot accept a connection", "reason", err)
		pause.Wait(g.ctx)
	}
}

func (p *port) serve(conn *socket.Conn) {
	g := p.gateway
	if g.config.ProxyProtocol && g.trusts(addrOf(conn.RemoteAddr())) && !g.readProxyHeader(conn) {
		conn.Abort()
		return
	}
	switch {
	case p.server == nil:
		g.serveTCP(conn, p.spec.Load().Target)
	case p.tls != nil:
		p.handoff.give(tls.Server(conn, p.tls))
	default:
		p.handoff.give(conn)
	}
}

func (p *port) stopAccepting() {
	if p.quic != nil {
		p.quic.StopAccepting()
	} else {
		p.tcp.Close()
	}
}

func (p *port) finishRequests(ctx context.Context) {
	if p.server == nil {
		return
	}
	// Shutdown drops a request that it finds half read, so those on the last
	// connections to be accepted get a moment to arrive.
	time.Sleep(200 * time.Millisecond)
	p.finished.Store(p.server.Shutdown(ctx) == nil)
}

func (p *port) idle() bool { return p.server == nil || p.finished.Load() }

// close leaves a TCP service's connections running: they belong to the service,
// and end with it.
func (p *port) close() {
	p.stopAccepting()
	if p.quic != nil {
		p.quic.Close()
	}
	if p.server != nil {
		p.server.Close()
	}
}

// A handoff is a net.Listener for connections that were accepted elsewhere, so
// that waiting for one's PROXY header holds up no other.
type handoff struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (h *handoff) give(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.closed:
		conn.Close()
	}
}

func (h *handoff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handoff) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (h *handoff) Addr() net.Addr { return h.addr }
