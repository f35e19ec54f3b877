// Package listen is the gateway's first stage. It opens the ports that the configuration
// names, keeps connections within the limit on file descriptors, ends TLS, and finds out
// who the client is behind a load balancer or an Envoy. It then calls one of its Handlers.
package listen

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/dataplane/internal/instance"
	"github.com/warren-rde/warren/internal/fdstore"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/internal/udp"
	"github.com/warren-rde/warren/internal/usertoken"
)

// Config describes a Server. dataplane.Config explains the settings that it shares with that.
type Config struct {
	*instance.Instance
	Sockets *Sockets
	// Foreign says that the xDS server is not Warren's. There is then no mesh port.
	Foreign bool

	Bind                 netip.Addr
	Mesh, AgentListener  net.Listener
	Store                *fdstore.Store
	TrustedProxies       []netip.Prefix
	ProxyProtocol        bool
	MaxClientConnections int
	DrainTimeout         time.Duration
}

// Handlers are the later stages. Each call has a goroutine of its own.
type Handlers struct {
	HTTP func(http.ResponseWriter, *http.Request, Downstream)
	// TCP takes over a connection to a TCP service. onLoopback says that the client
	// reached the service by way of loopback only.
	TCP func(conn socket.Duplex, target proxyconfig.Target, client netip.Addr, onLoopback bool)
	// UDP serves the port of a UDP service until it is closed. onLoopback says that the port is on loopback.
	UDP func(l *udp.Listener, target proxyconfig.Target, onLoopback bool)
	// QUIC accepts agents until the listener stops.
	QUIC func(*tunnel.QUICListener)
	// Gateway serves another gateway's connection until that ends.
	Gateway func(*tls.Conn)
	// Revoked reports whether an Envoy's certificate has been revoked.
	Revoked func(*usertoken.Claims) bool
}

// A Server listens on all of a gateway's ports.
type Server struct {
	Config
	Secrets  Secrets
	handlers Handlers
	meshPort *meshPort   // nil if Foreign
	agents   *httpServer // nil without an AgentListener
	refusing atomic.Bool // StopAccepting has been called
	// configured is closed after the first Apply.
	configured chan struct{}

	// These two are keyed by the numbers of TCP ports. Traffic reads them without waiting for mu.
	targets, listening sync.Map
	// listeningUDP is listening for UDP ports.
	listeningUDP sync.Map

	mu       sync.Mutex
	wanted   map[string]*proxyconfig.Listener
	open     map[string]*port
	failures map[string]error // for ports that are wanted but not open
	frozen   bool             // the set of ports is final
}

// New returns a Server that has no ports yet.
func New(config Config) *Server {
	config.Store = cmp.Or(config.Store, new(fdstore.Store))
	return &Server{Config: config, configured: make(chan struct{}), wanted: map[string]*proxyconfig.Listener{}, open: map[string]*port{}, failures: map[string]error{}}
}

// Start serves the mesh port. It must come before the first Apply.
func (s *Server) Start(handlers Handlers) {
	s.handlers = handlers
	if !s.Foreign {
		s.meshPort = s.startMeshPort()
	}
	if s.AgentListener != nil {
		s.agents = s.serveAgentSocket()
	}
	s.Workers.Go(s.retryFailedPorts)
}

// StopAccepting refuses users' new connections and leaves the others running.
func (s *Server) StopAccepting() {
	s.refusing.Store(true)
	for _, p := range s.freezePorts() {
		p.stopAccepting()
	}
	if s.agents != nil {
		s.AgentListener.Close()
	}
}

// FinishRequests closes HTTP connections as they become idle, and returns when all are closed.
func (s *Server) FinishRequests(ctx context.Context) {
	var servers sync.WaitGroup
	defer servers.Wait()
	for _, server := range s.httpServers() {
		servers.Go(func() { server.finishRequests(ctx) })
	}
}

// Idle reports, after FinishRequests has been called, whether no request is left.
func (s *Server) Idle() bool {
	return !slices.ContainsFunc(s.httpServers(), func(server *httpServer) bool { return !server.finished.Load() })
}

// Close closes all ports and their HTTP connections.
func (s *Server) Close() {
	for _, p := range s.freezePorts() {
		p.close()
	}
	if s.meshPort != nil {
		s.Mesh.Close()
		s.meshPort.http.server.Close()
	}
	if s.agents != nil {
		s.AgentListener.Close()
		s.agents.server.Close()
	}
}

// httpServers freezes the ports, and returns their servers and the one behind the mesh port.
func (s *Server) httpServers() (all []*httpServer) {
	for _, p := range s.freezePorts() {
		if p.http != nil {
			all = append(all, p.http)
		}
	}
	if s.meshPort != nil {
		all = append(all, s.meshPort.http)
	}
	return all
}
