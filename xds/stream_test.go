package xds

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	router "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/routing"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A replica is a Server behind real gRPC.
type replica struct {
	*Server
	conn *grpc.ClientConn
}

func newReplica(t *testing.T, site *routing.Site, workloads ...*routing.Workload) replica {
	r := replica{Server: NewServer(slog.New(slog.DiscardHandler), prometheus.NewRegistry())}
	must(0, r.Apply(routing.Update{Site: site}))
	r.put(workloads...)
	l, server := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer()
	r.Register(server)
	go func() { _ = server.Serve(l) }()
	r.conn = must(grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { r.conn.Close(); server.Stop() })
	return r
}

func (r replica) put(workloads ...*routing.Workload) {
	changed := map[string]*routing.Workload{}
	for _, w := range workloads {
		changed[w.ID] = w
	}
	must(0, r.Apply(routing.Update{Workloads: changed}))
}

// A follower is a Client that collects what it is given.
type follower struct {
	*Client
	t       *testing.T
	changes chan proxyconfig.Change
}

func newFollower(t *testing.T) *follower {
	f := &follower{t: t, changes: make(chan proxyconfig.Change, 100)}
	f.Client = NewClient(slog.New(slog.DiscardHandler), "test", func(c proxyconfig.Change) { f.changes <- c })
	return f
}

func (f *follower) follow(r replica) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = f.Follow(ctx, r.conn) })
	stop = func() { cancel(); running.Wait() }
	f.t.Cleanup(stop)
	for r.subscribers(resource.VirtualHostType) == 0 {
		time.Sleep(time.Millisecond)
	}
	return stop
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
	// Settle can miss the endpoints of a new cluster, which take a second exchange.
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
	if diff := cmp.Diff(wantListeners, c.Listeners); diff != "" {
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
	must(0, r.Apply(routing.Update{Workloads: map[string]*routing.Workload{"user-alice-b": nil, "user-alice-c": testWorkload("c", 2002)}}))
	f.expect(r, "cluster user-alice-c", "endpoints user-alice-c", "host hosts/web.user-alice-c", "listener tcp-2002",
		"no cluster user-alice-b", "no host hosts/web.user-alice-b")

	// Another replica, on which c is gone by now.
	stop()
	other := newReplica(t, site, reconnected)
	f.follow(other)
	f.expect(other, "no cluster user-alice-c", "no host hosts/web.user-alice-c", "no listener tcp-2002")
}

func TestUnsupportedFilterIsRejectedWithTheRestOfItsResponse(t *testing.T) {
	r, f := newReplica(t, testSite()), newFollower(t)
	f.follow(r)
	<-f.changes

	bad := tcpListener(2001, "somewhere", nil)
	bad.FilterChains[0].Filters = filter("example.authz", &router.Router{})
	must(0, r.caches[resource.ListenerType].UpdateResource(bad.GetName(), bad))
	f.expect(r)
	if n := testutil.ToFloat64(r.rejections); n != 1 {
		t.Errorf("%v rejections", n)
	}
	if _, err := decodeListener(bad); err == nil || !strings.Contains(err.Error(), "example.authz") {
		t.Errorf("the reason is %v", err)
	}
	if _, err := decodeListener(&listener.Listener{}); err == nil {
		t.Error("an empty listener was taken")
	}
}
