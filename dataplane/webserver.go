package dataplane

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
)

// Limits on HTTP clients. Nothing limits how long a request or response runs.
const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	// idleTimeout is longer than browsers' and load balancers', so that they are
	// the ones to close and never send a request into a closing connection.
	idleTimeout = 15 * time.Minute
	// spareConnections is how many more connections than running requests one
	// client may have, so that it gets an answer to the request that is too many.
	spareConnections = 1000

	// One HTTP/2 connection carries requests for many workloads. Its window has
	// room for all its streams', so that stalled uploads hold up no other.
	h2Streams = 250
	h2Window  = 256 << 10
)

// A webServer speaks HTTP on one port's connections.
type webServer struct {
	gateway  *Gateway
	server   *http.Server
	tls      *tls.Config   // nil on a plain port
	turns    chan struct{} // handshakes that are computing
	handoff  *handoff
	finished atomic.Bool

	mu      sync.Mutex
	clients map[client]int // connections
}

type socketKey struct{}

// newWebServer starts one. With fromEnvoy, all its connections are from stock Envoys.
func (g *Gateway) newWebServer(spec *proxyconfig.Listener, addr net.Addr, fromEnvoy bool) *webServer {
	s := &webServer{
		gateway: g,
		handoff: &handoff{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})},
		clients: map[client]int{},
	}
	if spec.Certificate != "" {
		s.tls = g.table.tlsConfig(spec)
		s.tls.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			return g.table.challengeConfig(spec, hello), s.awaitTurn(hello)
		}
		s.turns = make(chan struct{}, runtime.GOMAXPROCS(0))
	}
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	s.server = &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.serveHTTP(w, r, spec.Routes, fromEnvoy) }),
		Protocols:         protocols,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          h2Streams,
			MaxReceiveBufferPerStream:     h2Window,
			MaxReceiveBufferPerConnection: h2Streams * h2Window,
		},
		// What it logs are clients' mistakes, such as failed handshakes.
		ErrorLog: slog.NewLogLogger(g.log.Handler(), slog.LevelDebug),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, socketKey{}, socket.Beneath(conn))
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch state {
			case http.StateActive:
				g.sockets.touch(socket.Beneath(conn))
			case http.StateHijacked:
				g.sockets.setBusy(socket.Beneath(conn), true)
			case http.StateIdle:
				g.sockets.setBusy(socket.Beneath(conn), false)
			default:
			}
		},
	}
	g.workers.Go(func() { _ = s.server.Serve(s.handoff) }) // It ends when it is closed.
	return s
}

func (s *webServer) serve(conn *socket.Conn) {
	g := s.gateway
	// A connection costs a descriptor before any token has been seen on it.
	if addr := addrOf(conn.RemoteAddr()); !g.trusts(addr) {
		who := clientAt(addr)
		conn.OnRelease(func() { s.count(who, -1) })
		if s.count(who, 1) > g.config.MaxClientConnections+spareConnections {
			g.metrics.refusals.WithLabelValues(errClientLimit.reason).Inc()
			conn.Abort()
			return
		}
	}
	if s.tls != nil {
		s.handoff.give(tls.Server(conn, s.tls))
	} else {
		s.handoff.give(conn)
	}
}

// awaitTurn lets only a few handshakes compute at a time, from the client's hello
// to the answer. When a fleet returns at once, they then finish one after another
// and leave time for open connections, instead of all timing out together.
func (s *webServer) awaitTurn(hello *tls.ClientHelloInfo) error {
	select {
	case s.turns <- struct{}{}:
		done := sync.OnceFunc(func() { <-s.turns })
		socket.Beneath(hello.Conn).BeforeNextWrite(done)
		context.AfterFunc(hello.Context(), done) // For a handshake that fails without a word.
		return nil
	case <-time.After(headerTimeout / 2):
		s.gateway.metrics.refusals.WithLabelValues("handshake_limit").Inc()
		return errors.New("too many handshakes are waiting")
	}
}

func (s *webServer) count(who client, change int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.clients[who] + change
	if s.clients[who] = n; n == 0 {
		delete(s.clients, who)
	}
	return n
}

// finish closes connections as they become idle, and returns when all have.
func (s *webServer) finish(ctx context.Context) {
	// Shutdown drops a request that it finds half read, so those on the last
	// connections to be accepted get a moment to arrive.
	time.Sleep(200 * time.Millisecond)
	s.finished.Store(s.server.Shutdown(ctx) == nil)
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
