package httpproxy

import (
	"bufio"
	"crypto/sha256"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/internal/instance"
	"github.com/warren-rde/warren/dataplane/internal/uplink"
	"github.com/warren-rde/warren/dataplane/listen"
	"github.com/warren-rde/warren/dataplane/proxy"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/dataplane/sessions"
	"github.com/warren-rde/warren/dataplane/sessions/mesh"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/test/must"
)

const agentToken = "wra_test"

// A harness is a gateway's HTTP path with one workload. A test plays both client and app, byte for byte.
type harness struct {
	t        *testing.T
	proxy    *Proxy
	workload *proxy.Workload
	agent    *tunnel.Session
	client   peer
}

// A peer is the test's end of a connection, as the client or as the app.
type peer struct {
	t *testing.T
	net.Conn
	*bufio.Reader
}

func newPeer(t *testing.T, conn net.Conn) peer {
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return peer{t, conn, bufio.NewReader(conn)}
}

func policyWithPort(port uint32) *route.Policy {
	hash := sha256.Sum256([]byte(agentToken))
	return route.NewPolicy(&gatewaypb.Workload{TokenHashes: [][]byte{hash[:]}, Services: []*gatewaypb.Service{
		{Name: "web", Port: port, Protocol: gatewaypb.Protocol_PROTOCOL_HTTP, Access: gatewaypb.Access_ACCESS_PUBLIC},
	}})
}

func newHarness(t *testing.T, agentFeatures ...string) *harness {
	log := slog.New(slog.DiscardHandler)
	self := instance.New("test", log, nil)
	self.Uplink = must.Value(uplink.New(uplink.Config{ControlPlanes: []string{"127.0.0.1:1"}, JoinToken: strings.Repeat("t", 40)}))
	sockets, routes, gateways := listen.NewSockets(self, 100), route.NewTable(), mesh.New(self)
	listeners := listen.New(listen.Config{Instance: self, Sockets: sockets, Foreign: true, Bind: netip.MustParseAddr("127.0.0.1")})
	authorizer := access.New(access.Config{Instance: self, Sockets: sockets, Gateways: gateways.Size, MaxConnections: 10, MaxClientConnections: 10, AuditLog: log})
	agents := sessions.New(sessions.Config{Instance: self, Mesh: gateways, Listeners: listeners, Authorizer: authorizer})
	stages := &proxy.Stages{Instance: self, Listeners: listeners, Routes: routes, Authorizer: authorizer, Agents: agents}

	h := &harness{t: t, proxy: New(stages, nil)}
	h.setPolicy(policyWithPort(1))
	h.workload = stages.Workload("work")
	routes.Apply(proxyconfig.Change{VirtualHosts: map[string]*proxyconfig.VirtualHost{"app": {
		Routes: proxyconfig.WarrenRoutes, Domains: []string{"app"}, Paths: []proxyconfig.Path{
			{Match: "/ws", Target: proxyconfig.Target{Agents: true}},
			{Match: "/", Prefix: true, Target: proxyconfig.Target{Cluster: "work", Service: "web"}},
		},
	}}})

	listeners.Start(listen.Handlers{HTTP: h.proxy.Serve})
	t.Cleanup(func() { self.Stop(nil); listeners.Close() })
	address := openHTTPPort(t, listeners)
	h.connectAgent(address, agentFeatures)
	pool := h.pool()
	pool.mu.Lock()
	pool.sweeper = time.NewTimer(time.Hour) // Idle connections then stay, however slow the test is.
	pool.mu.Unlock()
	h.client = newPeer(t, must.Value(net.Dial("tcp", address)))
	return h
}

// openHTTPPort tries several free ports, because another program may take one first.
func openHTTPPort(t *testing.T, listeners *listen.Server) (address string) {
	var err error
	for range 10 {
		free := must.Value(net.Listen("tcp", "127.0.0.1:0"))
		free.Close()
		spec := &proxyconfig.Listener{Port: free.Addr().(*net.TCPAddr).AddrPort().Port(), Routes: proxyconfig.WarrenRoutes}
		err = listeners.Apply(map[string]*proxyconfig.Listener{"http": spec})
		if err == nil {
			return free.Addr().String()
		}
	}
	t.Fatal(err)
	return ""
}

func (h *harness) connectAgent(address string, features []string) {
	ctx, server := h.t.Context(), &url.URL{Scheme: "ws", Host: "app", Path: "/ws"}
	h.agent = must.Value(tunnel.DialWebSocket(ctx, must.Value(net.Dial("tcp", address)), server, nil, tunnel.Credentials{Token: agentToken}))
	h.t.Cleanup(h.agent.Close)
	_, _, err := tunnel.OpenControl(ctx, h.agent, tunnel.AgentState{Version: tunnel.Version, Features: features})
	must.Do(h.t, err)
}

func (h *harness) setPolicy(policy *route.Policy) {
	h.proxy.SetWorkload("work", policy, h.proxy.NewPools)
}

func (h *harness) pool() *pool {
	return h.workload.Pools.(*pools).get(h.workload.Sessions, poolKey{service: "web"})
}

// acceptAppConn waits for the gateway to open another connection to the app.
func (h *harness) acceptAppConn() peer {
	defer time.AfterFunc(time.Minute, h.agent.Close).Stop()
	stream := must.Value(h.agent.Accept())
	must.Value(stream.ReadName())
	return newPeer(h.t, stream)
}

// awaitIdle returns the connection that the gateway has put back in its pool.
func (h *harness) awaitIdle() (conn *backendConn) {
	pool := h.pool()
	for deadline := time.Now().Add(time.Minute); conn == nil; time.Sleep(time.Millisecond) {
		pool.mu.Lock()
		if len(pool.idle) > 0 {
			conn = pool.idle[0]
		}
		pool.mu.Unlock()
		if time.Now().After(deadline) {
			h.t.Fatal("no connection became idle")
		}
	}
	return conn
}

func (p peer) send(text string) {
	must.Value(io.WriteString(p.Conn, strings.ReplaceAll(text, "\n", "\r\n")))
}

// expect reads up to an empty line, and wants all of the texts in that but none that start with "!".
func (p peer) expect(texts ...string) {
	p.t.Helper()
	var got string
	for !strings.HasSuffix(got, "\n\n") {
		line, err := p.ReadString('\n')
		got += strings.ReplaceAll(line, "\r", "")
		if err != nil {
			p.t.Fatalf("%v after %q, want %q", err, got, texts)
		}
	}
	for _, text := range texts {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(got, text) == absent {
			p.t.Errorf("%q in %q: want %v", text, got, !absent)
		}
	}
}

const (
	get       = "GET / HTTP/1.1\nHost: app\n\n"
	noContent = "HTTP/1.1 204 No Content\n\n"
)

// idleAppConn returns an app's connection that has served a request and is idle.
func (h *harness) idleAppConn() peer {
	h.client.send(get)
	app := h.acceptAppConn()
	app.expect("GET /")
	app.send(noContent)
	h.client.expect("204")
	h.awaitIdle()
	return app
}
