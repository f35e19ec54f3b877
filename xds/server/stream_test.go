package server

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	router "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/xds"
	"github.com/warren-rde/warren/xds/client"
	"github.com/warren-rde/warren/xds/internal/xdstest"
	"github.com/warren-rde/warren/xds/translate"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A replica is a Server behind real gRPC.
type replica struct {
	*Server
	conn *grpc.ClientConn
}

func newReplica(t testing.TB, site *routing.Site, workloads ...*routing.Workload) replica {
	r := replica{Server: New(slog.New(slog.DiscardHandler), prometheus.NewRegistry())}
	r.Apply(routing.Update{Site: site})
	r.put(workloads...)
	l, server := must.Value(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer()
	r.Register(server)
	go func() { _ = server.Serve(l) }()
	r.conn = must.Value(grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { r.conn.Close(); server.Stop() })
	return r
}

func (r replica) put(workloads ...*routing.Workload) {
	changed := map[string]*routing.Workload{}
	for _, w := range workloads {
		changed[w.ID] = w
	}
	r.Apply(routing.Update{Workloads: changed})
}

// A testClient is a Client that collects what it is given.
type testClient struct {
	*client.Client
	t       *testing.T
	changes chan proxyconfig.Change
}

func newTestClient(t *testing.T) *testClient {
	f := &testClient{t: t, changes: make(chan proxyconfig.Change, 100)}
	f.Client = client.New(client.Config{Node: "test", Logger: slog.New(slog.DiscardHandler), Apply: func(c proxyconfig.Change) { f.changes <- c }})
	return f
}

func (f *testClient) follow(r replica) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = f.Follow(ctx, r.conn, nil) })
	stop = func() { cancel(); running.Wait() }
	f.t.Cleanup(stop)
	for !r.watches(resource.VirtualHostType) {
		time.Sleep(time.Millisecond)
	}
	return stop
}

func (r replica) watches(typeURL string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Keys(r.streams)), func(st *stream) bool { return st.watches[typeURL] != nil })
}

// inject publishes what no translation would.
func (r replica) inject(all translate.Resources) {
	changes := changeSet{}
	changes.add(all)
	r.mu.Lock()
	defer r.mu.Unlock()
	changed := changes.applyTo(r.gateways)
	for st := range r.streams {
		st.mark(changed, trigger{r.updates, time.Now()})
	}
}

// expect checks the names of all that has arrived by the time WaitForAcks returns.
func (f *testClient) expect(r replica, want ...string) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	r.WaitForAcks(ctx)
	if ctx.Err() != nil {
		f.t.Fatal("the server never got its acknowledgements")
	}
	var got []string
	// On a slow machine, WaitForAcks may have given up on the client.
	for len(f.changes) > 0 || len(got) < len(want) && ctx.Err() == nil {
		select {
		case c := <-f.changes:
			got = slices.Concat(got, names("listener", c.Listeners), names("host", c.VirtualHosts),
				names("cluster", c.Clusters), names("endpoints", c.Endpoints), names("secret", c.Secrets))
		case <-ctx.Done():
		}
		// Whether a removed cluster's endpoints are removed or unsubscribed is a race.
		got = slices.DeleteFunc(got, func(name string) bool { return strings.HasPrefix(name, "no endpoints") })
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		f.t.Errorf("changes (-want +got):\n%s", diff)
	}
}

func names[T any](kind string, changed map[string]*T) (list []string) {
	for name, r := range changed {
		if r == nil {
			list = append(list, "no "+kind+" "+name)
		} else {
			list = append(list, kind+" "+name)
		}
	}
	return list
}

func TestFirstChangeIsTheWholeConfiguration(t *testing.T) {
	site, studio := xdstest.Site(), xdstest.Workload("studio", 2222)
	f := newTestClient(t)
	f.follow(newReplica(t, site, studio))
	c := <-f.changes

	wantListeners := map[string]*proxyconfig.Listener{
		"http":     {Port: 8080, Routes: "hosts"},
		"https":    {Port: 8443, Routes: "hosts", Certificate: "https"},
		"quic":     {Port: 8443, QUIC: true, Certificate: "https", Target: proxyconfig.Target{Agents: true}},
		"tcp-2222": {Port: 2222, Target: proxyconfig.Target{Cluster: studio.ID, Service: "ssh"}},
	}
	if diff := cmp.Diff(wantListeners, c.Listeners, cmpopts.EquateComparable(netip.Addr{})); diff != "" {
		t.Error(diff)
	}
	wantHost := &proxyconfig.VirtualHost{Routes: "hosts", Domains: studio.Routes[1].Hosts, Paths: []proxyconfig.Path{
		{Match: "/", Prefix: true, Target: proxyconfig.Target{Cluster: studio.ID, Service: "web"}},
	}}
	if diff := cmp.Diff(wantHost, c.VirtualHosts["hosts/web."+studio.ID]); diff != "" {
		t.Error(diff)
	}
	if got := c.Endpoints[studio.ID].List; !slices.Equal(got, studio.Endpoints) {
		t.Errorf("endpoints: %v", got)
	}
	if got := c.Clusters[studio.ID].Workload; got.String() != studio.Policy.String() {
		t.Errorf("policy: %v", got)
	}
	if c.Secrets["https"].Certificate == nil || !maps.Equal(c.Secrets["user-tokens"].UserTokens.GetGenerations(), site.UserTokens.GetGenerations()) {
		t.Errorf("secrets: %v", c.Secrets)
	}
}

func TestOnlyWhatChangedIsSent(t *testing.T) {
	site := xdstest.Site()
	r, f := newReplica(t, site, xdstest.Workload("a", 2001), xdstest.Workload("b", 2002)), newTestClient(t)
	stop := f.follow(r)
	<-f.changes
	f.expect(r)

	r.put(xdstest.Workload("a", 2001))
	f.expect(r)

	reconnected := xdstest.Workload("a", 2001)
	reconnected.Endpoints = reconnected.Endpoints[1:]
	r.put(reconnected)
	f.expect(r, "endpoints user-alice-a")

	// A port passes from one workload to another in one update.
	r.Apply(routing.Update{Workloads: map[string]*routing.Workload{"user-alice-b": nil, "user-alice-c": xdstest.Workload("c", 2002)}})
	f.expect(r, "cluster user-alice-c", "endpoints user-alice-c", "host hosts/web.user-alice-c", "listener tcp-2002",
		"no cluster user-alice-b", "no host hosts/web.user-alice-b")

	// Another replica, on which c is gone by now.
	stop()
	other := newReplica(t, site, reconnected)
	f.follow(other)
	f.expect(other, "no cluster user-alice-c", "no host hosts/web.user-alice-c", "no listener tcp-2002")
}

func tcpListener(port uint16) *listener.Listener {
	return translate.Workload(xdstest.Workload("a", port))[translate.TCPListenerKey(port)].(*listener.Listener)
}

func TestOnlyTheBadPartOfADeltaIsRejected(t *testing.T) {
	r, f := newReplica(t, xdstest.Site()), newTestClient(t)
	f.follow(r)
	<-f.changes

	bad, good := tcpListener(2001), tcpListener(2002)
	bad.FilterChains[0].Filters = []*listener.Filter{{Name: "example.authz", ConfigType: &listener.Filter_TypedConfig{TypedConfig: xds.Pack(&router.Router{})}}}
	r.inject(translate.Resources{translate.TCPListenerKey(2001): bad, translate.TCPListenerKey(2002): good})
	f.expect(r, "listener tcp-2002")
	for r.Proxies()[0].Rejection.Type == "" {
		time.Sleep(time.Millisecond)
	}
	p := r.Proxies()[0]
	if n := testutil.ToFloat64(r.metrics.rejections); n != 1 || p.InSync || p.Rejection.Type != "Listener" || !strings.Contains(p.Rejection.Reason, "example.authz") {
		t.Errorf("after %v rejections the client is %+v", n, p)
	}

	r.inject(translate.Resources{translate.TCPListenerKey(2001): tcpListener(2001)})
	f.expect(r, "listener tcp-2001")
	for !r.Proxies()[0].InSync {
		time.Sleep(time.Millisecond)
	}
}

func TestDumpsHaveNoSecrets(t *testing.T) {
	site := xdstest.Site()
	r, f := newReplica(t, site, xdstest.Workload("studio", 2222)), newTestClient(t)
	f.follow(r)
	<-f.changes
	var served, held bytes.Buffer
	must.Value(0, errors.Join(r.Dump(&served), f.Dump(&held)))
	if diff := cmp.Diff(served.String(), held.String()); diff != "" || !json.Valid(held.Bytes()) {
		t.Fatalf("the two differ, or are not JSON:\n%s", diff)
	}
	for _, secret := range [][]byte{site.Key, site.QUICResetKey, []byte("hash")} {
		if bytes.Contains(held.Bytes(), []byte(base64.StdEncoding.EncodeToString(secret))) {
			t.Errorf("the dump has %q", secret)
		}
	}
	for _, text := range []string{"tcp-2222", "web--user-alice-studio.dev.example.com", `"name":"quic-reset-key"`, `"owner":"alice"`} {
		if !strings.Contains(held.String(), text) {
			t.Errorf("the dump lacks %s", text)
		}
	}
}
