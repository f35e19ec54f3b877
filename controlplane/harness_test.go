package controlplane

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/test/bufconn"

	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/clientconfig"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/must"
	xdsclient "github.com/warren-rde/warren/xds/client"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m,
		// Kubernetes's library strands this one when a watch stops with an event in hand.
		goleak.IgnoreTopFunction("k8s.io/apimachinery/pkg/watch.(*filteredWatch).loop"),
		// controller-runtime strands these when a cache of several namespaces stops before it has synced.
		goleak.IgnoreTopFunction("sigs.k8s.io/controller-runtime/pkg/cache.newMultiNamespaceInformer.func1"),
		goleak.IgnoreTopFunction("sigs.k8s.io/controller-runtime/pkg/cache.newMultiNamespaceInformerHandlerRegistration.func1"),
	)
}

var joinToken = strings.Repeat("j", 32)

func testConfig(t testing.TB, etcd *clientv3.Client) Config {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Do(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return Config{
		Etcd: etcd, Listener: listener, Name: listener.Addr().String(), JoinToken: joinToken,
		Domain: "localhost", HTTPPort: 8080, HTTPSPort: 8443, TCPPorts: "2000-2999", DefaultTCPAccess: crds.AccessPublic,
		GatewayCertLifetime: time.Hour, ClientDir: t.TempDir(),
		Logger:     slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
		Registerer: prometheus.NewRegistry(),
	}
}

// A memoryListener stands in for a port in a synctest bubble, whose clock stops
// while a goroutine waits on a socket.
type memoryListener struct {
	*bufconn.Listener
	// addr only tells replicas apart.
	addr net.Addr
}

func (l memoryListener) Addr() net.Addr { return l.addr }

// memoryConfig is testConfig for a replica in a synctest bubble.
func memoryConfig(t testing.TB, etcd *clientv3.Client) Config {
	config := testConfig(t, etcd)
	config.Listener = memoryListener{bufconn.Listen(256 << 10), config.Listener.Addr()}
	return config
}

// A replica is a running Server. Nothing listens on the ports that it hands out.
type replica struct {
	*Server
	t testing.TB
	// stop returns Run's result.
	stop func() error
}

func launch(t testing.TB, config Config) *replica {
	server, err := New(config)
	must.Do(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error)
	go func() { result <- server.Run(ctx) }()
	r := &replica{Server: server, t: t, stop: sync.OnceValue(func() error { cancel(); return <-result })}
	t.Cleanup(func() { _ = r.stop() })
	return r
}

func start(t testing.TB, config Config) *replica {
	r := launch(t, config)
	must.Await(t, "the replica is ready", r.Ready)
	return r
}

func (r *replica) leads() bool { return testutil.ToFloat64(r.metrics.leading) == 1 }

func (r *replica) connect(ctx context.Context, address string) (net.Conn, error) {
	if l, ok := r.config.Listener.(memoryListener); ok {
		return l.DialContext(ctx)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (r *replica) dial(config *tls.Config) *grpc.ClientConn {
	conn, err := grpc.NewClient(r.config.Listener.Addr().String(), grpc.WithContextDialer(r.connect), grpc.WithTransportCredentials(credentials.NewTLS(config)))
	must.Do(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// join returns the TLS configuration of a gateway that has joined.
func (r *replica) join(token string) (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must.Do(r.t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	must.Do(r.t, err)
	config, err := pki.JoinConfig(token)
	must.Do(r.t, err)
	conn := r.dial(config)
	defer conn.Close()
	joined, err := gatewaypb.NewGatewayServiceClient(conn).Join(r.t.Context(), &gatewaypb.JoinRequest{Name: "edge", PublicKey: public})
	if err != nil {
		return nil, err
	}
	ca, err := x509.ParseCertificate(joined.GetCaCertificate())
	must.Do(r.t, err)
	own := &tls.Certificate{Certificate: [][]byte{joined.GetCertificate()}, PrivateKey: key}
	return pki.Config(ca, func() *tls.Certificate { return own }, pki.ControlPlane), nil
}

// replicaKey is the context key of the replica that an HTTP request is for.
type replicaKey struct{}

func dialReplica(ctx context.Context, _, address string) (net.Conn, error) {
	if r, ok := ctx.Value(replicaKey{}).(*replica); ok {
		return r.connect(ctx, address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// A gateway speaks to replicas as a real one does, and keeps what xDS tells it.
type gateway struct {
	t    testing.TB
	id   string
	tls  *tls.Config
	http *http.Client
	xds  *xdsclient.Client

	mu     sync.Mutex
	config proxyconfig.Change
}

func newGateway(r *replica, id string) *gateway {
	config, err := r.join(joinToken)
	must.Do(r.t, err)
	g := &gateway{t: r.t, id: id, tls: config, http: &http.Client{Transport: &http.Transport{TLSClientConfig: config.Clone(), DialContext: dialReplica}}}
	r.t.Cleanup(g.http.CloseIdleConnections)
	g.xds = xdsclient.New(xdsclient.Config{Logger: r.config.Logger, Node: id, Apply: func(change proxyconfig.Change) {
		g.mu.Lock()
		defer g.mu.Unlock()
		merge(&g.config.Listeners, change.Listeners)
		merge(&g.config.Clusters, change.Clusters)
		merge(&g.config.Endpoints, change.Endpoints)
		merge(&g.config.Secrets, change.Secrets)
	}})
	return g
}

func merge[T any](into *map[string]*T, changes map[string]*T) {
	if *into == nil {
		*into = map[string]*T{}
	}
	maps.Copy(*into, changes)
}

// follow starts an xDS stream, and returns a function that waits for its end.
func (g *gateway) follow(r *replica) (wait func() error) {
	conn, result := r.dial(g.tls), make(chan error, 1)
	go func() { result <- g.xds.Follow(g.t.Context(), conn, nil) }()
	wait = sync.OnceValue(func() error { return <-result })
	g.t.Cleanup(func() { _ = wait() })
	return wait
}

func (g *gateway) await(what string, holds func(proxyconfig.Change) bool) {
	g.t.Helper()
	must.Await(g.t, what, func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		return holds(g.config)
	})
}

// awaitSessions waits for a workload's endpoints to be these, in this order.
func (g *gateway) awaitSessions(workload, want string) {
	g.t.Helper()
	g.await(workload+" has the sessions "+want, func(c proxyconfig.Change) bool {
		if c.Endpoints[workload] == nil {
			return false
		}
		var ids []string
		for _, endpoint := range c.Endpoints[workload].List {
			ids = append(ids, endpoint.SessionID)
		}
		return strings.Join(ids, ",") == want
	})
}

type reportStream struct {
	gatewaypb.GatewayService_ReportClient
	abort func()
}

func (s reportStream) exchange(request *gatewaypb.ReportRequest) error {
	_ = s.Send(request) // Recv has the reason for a failure.
	_, err := s.Recv()
	return err
}

func (g *gateway) openReport(r *replica) reportStream {
	ctx, cancel := context.WithCancel(g.t.Context())
	stream, err := gatewaypb.NewGatewayServiceClient(r.dial(g.tls)).Report(ctx)
	must.Do(g.t, err)
	return reportStream{stream, cancel}
}

func (g *gateway) hello(sessions ...*gatewaypb.Session) *gatewaypb.ReportRequest {
	return &gatewaypb.ReportRequest{
		Hello: &gatewaypb.Hello{GatewayId: g.id, Name: g.id, MeshAddress: "127.0.0.2:15443"},
		State: &gatewaypb.GatewayState{}, Sessions: sessions,
	}
}

func (g *gateway) report(r *replica, sessions ...*gatewaypb.Session) reportStream {
	g.t.Helper()
	stream := g.openReport(r)
	must.Do(g.t, stream.exchange(g.hello(sessions...)))
	return stream
}

func session(id string, agent *crds.RDEAgent) *gatewaypb.Session {
	return &gatewaypb.Session{Id: id, WorkloadUid: string(agent.UID), AgentId: "agent", AgentHost: "laptop", Transport: "quic"}
}

func manifest(name string) *crds.RDEAgent {
	agent := &crds.RDEAgent{Spec: crds.RDEAgentSpec{Owner: "alice", Services: []crds.Service{
		{Name: "ssh", Port: 22, Protocol: crds.ProtocolTCP},
		{Name: "web", Port: 3000, Protocol: crds.ProtocolHTTP},
	}}}
	agent.Name = name
	agent.Default()
	return agent
}

// call sends an administrator's request for an RDEAgent through the gateway.
func (g *gateway) call(r *replica, method, name string, body any) (status int, answer []byte) {
	g.t.Helper()
	encoded, err := json.Marshal(body)
	must.Do(g.t, err)
	url := "https://" + r.config.Listener.Addr().String() +
		"/subscriptions/default/resourceGroups/default/providers/Warren.Core/rdeAgents/" + name + "?api-version=2026-12-01"
	request, err := http.NewRequestWithContext(context.WithValue(g.t.Context(), replicaKey{}, r), method, url, bytes.NewReader(encoded))
	must.Do(g.t, err)
	config, err := clientconfig.Load(r.config.ClientDir)
	must.Do(g.t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + config.Token}, "Content-Type": {"application/json"}}
	response, err := g.http.Do(request)
	must.Do(g.t, err)
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	must.Do(g.t, err)
	return response.StatusCode, answer
}

func (g *gateway) apply(r *replica, name string) *crds.RDEAgent {
	g.t.Helper()
	status, answer := g.call(r, http.MethodPut, name, restapi.FromObject(manifest(name)))
	var stored restapi.RDEAgent
	if err := json.Unmarshal(answer, &stored); err != nil || status != http.StatusCreated {
		g.t.Fatalf("PUT %s: %d %s", name, status, answer)
	}
	return stored.Object()
}

func openStore(t testing.TB, etcd *clientv3.Client) *etcdstore.Store {
	s, err := etcdstore.Open(t.Context(), etcd)
	must.Do(t, err)
	return s
}

// awaitPhase waits for a status that the leader has written.
func awaitPhase(t testing.TB, s *etcdstore.Store, name string, phase crds.Phase) (agent *crds.RDEAgent) {
	t.Helper()
	must.Await(t, name+" is "+string(phase), func() bool {
		var err error
		agent, err = s.GetRDEAgent(t.Context(), "default", name)
		return err == nil && agent.Status.Phase == phase && agent.Status.ObservedGeneration == agent.Generation
	})
	return agent
}
