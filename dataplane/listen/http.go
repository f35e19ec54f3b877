package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
)

// These are the limits on HTTP clients. Nothing limits how long a request or response runs.
const (
	// HeaderTimeout bounds the wait for a PROXY header, a TLS handshake or a request's header.
	HeaderTimeout  = 10 * time.Second
	maxHeaderBytes = 64 << 10
	// idleTimeout is longer than those of browsers and load balancers. They close first,
	// and so never send a request into a connection that is closing.
	idleTimeout = 15 * time.Minute
	// spareConnections is how many more connections than running requests one client may
	// have, so that a request beyond its limit still gets an answer.
	spareConnections = 1000

	// H2StreamWindow is what HTTP/2 may buffer for one stream. A connection carries requests
	// for many workloads, so its window has room for those of all its streams. Stalled
	// uploads then hold up no other.
	H2StreamWindow = 256 << 10
	h2MaxStreams   = 250
)

// An httpServer speaks HTTP on one port's connections.
type httpServer struct {
	owner      *Server
	server     *http.Server
	queue      *connQueue
	tls        *tls.Config   // nil on a plain port
	handshakes chan struct{} // a semaphore for those that are computing
	finished   atomic.Bool

	mu          sync.Mutex
	connections map[netip.Prefix]int // by the client's network
}

type socketKey struct{}

// startHTTPServer starts the server for a port. With fromEnvoy, all its connections are from Envoys.
func (s *Server) startHTTPServer(spec *proxyconfig.Listener, addr net.Addr, fromEnvoy bool) *httpServer {
	h := &httpServer{owner: s, queue: newConnQueue(addr), connections: map[netip.Prefix]int{}}
	if spec.Certificate != "" {
		h.handshakes = make(chan struct{}, runtime.GOMAXPROCS(0))
		h.tls = s.Secrets.tlsConfig(spec)
		h.tls.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			return s.Secrets.challengeConfig(spec, hello), h.awaitHandshakeSlot(hello)
		}
	}
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	h.server = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			conn := r.Context().Value(socketKey{}).(*socket.Conn)
			from := s.downstreamOf(r, AddrOf(conn.RemoteAddr()), fromEnvoy)
			from.Conn, from.Routes = conn, spec.Routes
			s.handlers.HTTP(w, r, from)
		}),
		Protocols:         protocols,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: HeaderTimeout,
		IdleTimeout:       idleTimeout,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          h2MaxStreams,
			MaxReceiveBufferPerStream:     H2StreamWindow,
			MaxReceiveBufferPerConnection: h2MaxStreams * H2StreamWindow,
		},
		// net/http logs only clients' mistakes, such as failed handshakes.
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, socketKey{}, socket.Unwrap(conn))
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch state {
			case http.StateActive:
				s.Sockets.markUsed(socket.Unwrap(conn))
			case http.StateHijacked, http.StateIdle:
				s.Sockets.SetBusy(socket.Unwrap(conn), state == http.StateHijacked)
			default:
			}
		},
	}
	s.Workers.Go(func() { _ = h.server.Serve(h.queue) }) // Serve fails only when it is closed.
	return h
}

func (h *httpServer) serve(conn *socket.Conn) {
	s := h.owner
	// A connection costs a descriptor before it has shown any token, so its address counts.
	if addr := AddrOf(conn.RemoteAddr()); !s.trusts(addr) {
		network := ClientNetwork(addr)
		conn.OnRelease(func() { h.addConnections(network, -1) })
		if h.addConnections(network, 1) > s.MaxClientConnections+spareConnections {
			s.Metrics.Refused(problem.ClientLimit.Reason)
			conn.Abort()
			return
		}
	}
	if h.tls != nil {
		h.queue.put(tls.Server(conn, h.tls))
	} else {
		h.queue.put(conn)
	}
}

// addConnections changes a network's count of connections, and returns the result.
func (h *httpServer) addConnections(network netip.Prefix, n int) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.connections[network] += n
	if h.connections[network] == 0 {
		delete(h.connections, network)
	}
	return h.connections[network]
}

// awaitHandshakeSlot lets only a few handshakes compute at a time, from the client's hello
// to the answer. When a whole fleet reconnects, they then finish one after another and
// leave time for open connections, instead of all timing out together.
func (h *httpServer) awaitHandshakeSlot(hello *tls.ClientHelloInfo) error {
	select {
	case h.handshakes <- struct{}{}:
		release := sync.OnceFunc(func() { <-h.handshakes })
		socket.Unwrap(hello.Conn).BeforeNextWrite(release)
		context.AfterFunc(hello.Context(), release) // A handshake can fail without writing.
		return nil
	case <-time.After(HeaderTimeout / 2):
		h.owner.Metrics.Refused("handshake_limit")
		return errors.New("too many handshakes are waiting")
	}
}

// finishRequests closes connections as they become idle, and returns when all are closed.
func (h *httpServer) finishRequests(ctx context.Context) {
	// Shutdown drops a request that it finds half read, so the requests on the newest
	// connections get a moment to arrive.
	time.Sleep(200 * time.Millisecond)
	h.finished.Store(h.server.Shutdown(ctx) == nil)
}

// A connQueue is a net.Listener for connections that were accepted elsewhere, so that
// waiting for the PROXY header of one holds up no other.
type connQueue struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newConnQueue(addr net.Addr) *connQueue {
	return &connQueue{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (q *connQueue) put(conn net.Conn) {
	select {
	case q.conns <- conn:
	case <-q.closed:
		conn.Close()
	}
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *connQueue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (q *connQueue) Addr() net.Addr { return q.addr }
