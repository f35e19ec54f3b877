package xds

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

	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	router "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcm "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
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
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A replica is a Server behind real gRPC.
type replica struct {
	*Server
	conn *grpc.ClientConn
}

func newReplica(t testing.TB, site *routing.Site, workloads ...*routing.Workload) replica {
	r := replica{Server: NewServer(slog.New(slog.DiscardHandler), prometheus.NewRegistry())}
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

// A follower is a Client that collects what it is given.
type follower struct {
	*Client
	t       *testing.T
	changes chan proxyconfig.Change
}

func newFollower(t *testing.T) *follower {
	f := &follower{t: t, changes: make(chan proxyconfig.Change, 100)}
	f.Client = NewClient(ClientConfig{Node: "test", Logger: slog.New(slog.DiscardHandler), Apply: func(c proxyconfig.Change) { f.changes <- c }})
	return f
}

func (f *follower) follow(r replica) (stop func()) {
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
func (r replica) inject(all resources) {
	changes := edit{}
	changes.seal(all)
	r.mu.Lock()
	defer r.mu.Unlock()
	changed := r.gateways.apply(changes)
	for st := range r.streams {
		st.mark(changed, cause{r.updates, time.Now()})
	}
}

// expect checks the names of all that has arrived by the time r has settled.
func (f *follower) expect(r replica, want ...string) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if r.Settle(ctx); ctx.Err() != nil {
		f.t.Fatal("the server never settled")
	}
	var got []string
	// On a slow machine, Settle may have given up on the client.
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
	site, studio := testSite(), testWorkload("studio", 2222)
	f := newFollower(t)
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
	site := testSite()
	r, f := newReplica(t, site, testWorkload("a", 2001), testWorkload("b", 2002)), newFollower(t)
	stop := f.follow(r)
	<-f.changes
	f.expect(r)

	r.put(testWorkload("a", 2001))
	f.expect(r)

	reconnected := testWorkload("a", 2001)
	reconnected.Endpoints = reconnected.Endpoints[1:]
	r.put(reconnected)
	f.expect(r, "endpoints user-alice-a")

	// A port passes from one workload to another in one update.
	r.Apply(routing.Update{Workloads: map[string]*routing.Workload{"user-alice-b": nil, "user-alice-c": testWorkload("c", 2002)}})
	f.expect(r, "cluster user-alice-c", "endpoints user-alice-c", "host hosts/web.user-alice-c", "listener tcp-2002",
		"no cluster user-alice-b", "no host hosts/web.user-alice-b")

	// Another replica, on which c is gone by now.
	stop()
	other := newReplica(t, site, reconnected)
	f.follow(other)
	f.expect(other, "no cluster user-alice-c", "no host hosts/web.user-alice-c", "no listener tcp-2002")
}

func TestOfADeltaOnlyTheBadPartIsRejected(t *testing.T) {
	r, f := newReplica(t, testSite()), newFollower(t)
	f.follow(r)
	<-f.changes

	bad, good := tcpListener(2001, "somewhere", nil), tcpListener(2002, "somewhere", nil)
	bad.FilterChains[0].Filters = filter("example.authz", &router.Router{})
	r.inject(resources{tcpListenerKey(2001): bad, tcpListenerKey(2002): good})
	f.expect(r, "listener tcp-2002")
	for r.Proxies()[0].Rejection.Type == "" {
		time.Sleep(time.Millisecond)
	}
	p := r.Proxies()[0]
	if n := testutil.ToFloat64(r.metrics.rejections); n != 1 || p.InSync || p.Rejection.Type != "Listener" || !strings.Contains(p.Rejection.Reason, "example.authz") {
		t.Errorf("after %v rejections the client is %+v", n, p)
	}

	r.inject(resources{tcpListenerKey(2001): tcpListener(2001, "somewhere", nil)})
	f.expect(r, "listener tcp-2001")
	for !r.Proxies()[0].InSync {
		time.Sleep(time.Millisecond)
	}
}

func TestDumpsHaveNoSecrets(t *testing.T) {
	site := testSite()
	r, f := newReplica(t, site, testWorkload("studio", 2222)), newFollower(t)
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

func TestWhatChangesHandsInOneResponseIsKept(t *testing.T) {
	withRoutes := func(name, routes string) *discovery.Resource {
		l := httpListener(name, 80, nil)
		l.FilterChains[0].Filters = filter("hcm", &hcm.HttpConnectionManager{RouteSpecifier: &hcm.HttpConnectionManager_Rds{Rds: &hcm.Rds{RouteConfigName: routes}}})
		return &discovery.Resource{Resource: pack(l)}
	}
	for range 20 { // The listeners are taken in no fixed order.
		c := NewClient(ClientConfig{Foreign: true})
		handle := func(typeURL string, all ...*discovery.Resource) {
			c.handle(c.types[typeURL], received{response: response{typeURL: typeURL, resources: all}})
		}
		handle(resource.ListenerType, withRoutes("a", "first"))
		handle(resource.RouteType, &discovery.Resource{Resource: pack(&route.RouteConfiguration{Name: "first"})})
		handle(resource.ListenerType, withRoutes("a", "second"), withRoutes("b", "first"))
		if awaited := c.types[resource.RouteType].awaited; c.pending.Routes["first"] == nil || !maps.Equal(awaited, map[string]bool{"second": true}) {
			t.Fatalf("the routes are %v, and it waits for %v", c.pending.Routes, awaited)
		}
	}
}
