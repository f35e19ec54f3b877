package server

import (
	"context"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/internal/usertoken"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/xds"
	"github.com/warren-rde/warren/xds/internal/xdstest"
)

// A fakeStream is a stream without gRPC. The test makes its requests and collects its responses.
type fakeStream struct {
	*stream
	t      *testing.T
	server *Server
	nonces map[string]string
}

func newFakeStream(t *testing.T, r replica, delta bool, envoy *usertoken.Claims) *fakeStream {
	st := &stream{delta: delta, envoy: envoy, watches: map[string]*watch{}, end: func(error) {}}
	if envoy != nil {
		st.bind = netip.IPv6Loopback()
	}
	must.Value(0, r.addStream(st))
	return &fakeStream{st, t, r.Server, map[string]string{}}
}

// request subscribes to names, and acknowledges the last response of the type.
func (p *fakeStream) request(typeURL string, names ...string) {
	p.server.handle(p.stream, &discovery.DeltaDiscoveryRequest{TypeUrl: typeURL, ResourceNamesSubscribe: names, ResponseNonce: p.nonces[typeURL]})
}

// expect takes lines such as "Cluster +a -b".
func (p *fakeStream) expect(want ...string) {
	p.t.Helper()
	var got []string
	for _, r := range p.collect() {
		var names []string
		for _, resource := range r.GetResources() {
			names = append(names, " +"+resource.GetName())
		}
		for _, name := range r.GetRemovedResources() {
			names = append(names, " -"+name)
		}
		slices.Sort(names)
		got, p.nonces[r.GetTypeUrl()] = append(got, path.Ext(r.GetTypeUrl())[1:]+strings.ReplaceAll(strings.Join(names, ""), "user-alice-", "")), r.GetNonce()
	}
	if diff := cmp.Diff(want, got); diff != "" {
		p.t.Errorf("responses (-want +got):\n%s", diff)
	}
}

func TestResponsesMakeBeforeTheyBreak(t *testing.T) {
	r := newReplica(t, xdstest.Site(), xdstest.Workload("old", 2001))
	p := newFakeStream(t, r, true, nil)
	p.request(resource.VirtualHostType, "hosts/*")
	p.request(resource.ListenerType)
	p.request(resource.EndpointType, "*")
	p.request(resource.ClusterType)
	p.collect()

	r.Apply(routing.Update{Workloads: map[string]*routing.Workload{"user-alice-old": nil, "user-alice-new": xdstest.Workload("new", 2002)}})
	p.expect("Cluster +new", "ClusterLoadAssignment +new", "Listener +tcp-2002 -tcp-2001", "VirtualHost +hosts/web.new -hosts/web.old", "ClusterLoadAssignment -old", "Cluster -old")

	p.request(resource.SecretType, "https", "absent")
	p.expect("Secret +https", "Secret -absent")
	p.request(resource.SecretType, "https")
	p.expect("Secret +https")
}

func TestEnvoyGetsNothingAboutWorkloadsOrUsers(t *testing.T) {
	site := xdstest.Site()
	site.InternalCertificate, site.InternalKey = site.Certificate, site.Key
	r := newReplica(t, site, xdstest.Workload("studio", 2222))
	p := newFakeStream(t, r, true, &usertoken.Claims{})
	for _, typeURL := range xds.Types {
		p.request(typeURL, "*")
	}
	const clusters = " +gateways-http1 +gateways-http2 +gateways-tcp"
	p.expect("Secret +https", "Cluster"+clusters, "ClusterLoadAssignment"+clusters, "Listener +http +https +tcp-2222", "RouteConfiguration +hosts", "VirtualHost")
	p.request(resource.SecretType, "user-tokens", "quic-reset-key", "https-internal")
	p.expect("Secret -https-internal -quic-reset-key -user-tokens")

	// Envoy's listener does not change when its port moves to another workload.
	r.Apply(routing.Update{Workloads: map[string]*routing.Workload{"user-alice-studio": nil, "user-alice-new": xdstest.Workload("new", 2222)}})
	p.expect()
}

func TestHostCertificatesChangeNothingElse(t *testing.T) {
	site := xdstest.Site()
	site.HostCertificates = true
	certificate := &routing.Certificate{Chain: site.Certificate, Key: site.Key}
	r, f := newReplica(t, site), newTestClient(t)
	r.Apply(routing.Update{Certificates: map[string]*routing.Certificate{"a.test": certificate}})
	f.follow(r)
	first := <-f.changes
	if !first.Listeners["https"].HostCertificates || !first.Listeners["quic"].HostCertificates || first.Secrets["https-hosts/a.test"] == nil {
		t.Fatalf("the first change lacks the host's certificate: %+v", first)
	}

	r.Apply(routing.Update{Challenges: map[string]*routing.Certificate{"b.test": certificate}})
	f.expect(r, "secret acme-challenges/b.test")
	r.Apply(routing.Update{
		Certificates: map[string]*routing.Certificate{"a.test": nil, "b.test": certificate},
		Challenges:   map[string]*routing.Certificate{"b.test": nil},
	})
	f.expect(r, "no secret acme-challenges/b.test", "no secret https-hosts/a.test", "secret https-hosts/b.test")

	envoy := newFakeStream(t, r, true, &usertoken.Claims{})
	envoy.request(resource.SecretType, "*")
	envoy.expect("Secret +https")
}

func TestStateOfTheWorld(t *testing.T) {
	r := newReplica(t, xdstest.Site())
	p := newFakeStream(t, r, false, &usertoken.Claims{})
	p.request(resource.ListenerType)
	p.request(resource.EndpointType, "gateways-tcp", "absent")
	p.expect("ClusterLoadAssignment +gateways-tcp", "Listener +http +https")

	r.put(xdstest.Workload("a", 2001))
	r.put(xdstest.Workload("b", 2002))
	p.expect() // The last list has not been answered.
	p.request(resource.ListenerType)
	p.request(resource.EndpointType, "gateways-tcp", "absent")
	p.expect("Listener +http +https +tcp-2001 +tcp-2002")

	p.request(resource.ListenerType)
	p.request(resource.EndpointType, "gateways-http1")
	r.Apply(routing.Update{Workloads: map[string]*routing.Workload{"user-alice-a": nil}})
	p.expect("ClusterLoadAssignment +gateways-http1", "Listener +http +https +tcp-2002")
}

func fleet(n int) (workloads []*routing.Workload) {
	for i := range n {
		workloads = append(workloads, xdstest.Workload(fmt.Sprintf("w%05d", i), uint16(10000+i)))
	}
	return workloads
}

func TestAChangeIsNoLargerInALargeFleet(t *testing.T) {
	sizes := map[int]float64{}
	for _, n := range []int{10, 2000} {
		r, f := newReplica(t, xdstest.Site(), fleet(n)...), newTestClient(t)
		stop := f.follow(r)
		<-f.changes
		sent := func() float64 { return testutil.ToFloat64(r.metrics.sentBytes) }
		before := sent()
		r.put(xdstest.Workload("new", 2000))
		f.expect(r, "cluster user-alice-new", "endpoints user-alice-new", "host hosts/web.user-alice-new", "listener tcp-2000")
		sizes[n] = sent() - before
		stop()
	}
	if small, large := sizes[10], sizes[2000]; small == 0 || large > small+16 { // Nonces may be longer.
		t.Errorf("a change took %v bytes in a small fleet, and %v in a large one", small, large)
	}
}

func TestAStuckClientDoesNotBlockOthers(t *testing.T) {
	r, f := newReplica(t, xdstest.Site(), fleet(2000)...), newTestClient(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// It never reads, and has asked for far more than its stream's window.
	stuck := must.Value(discovery.NewAggregatedDiscoveryServiceClient(r.conn).DeltaAggregatedResources(ctx))
	for _, typeURL := range []string{resource.ClusterType, resource.ListenerType, resource.EndpointType} {
		must.Value(0, stuck.Send(&discovery.DeltaDiscoveryRequest{TypeUrl: typeURL, ResourceNamesSubscribe: []string{"*"}}))
	}
	f.follow(r)
	<-f.changes
	for len(r.Proxies()) < 2 || r.Proxies()[0].InSync {
		time.Sleep(10 * time.Millisecond)
	}

	for i := range 50 {
		name := fmt.Sprint("user-alice-passing", i)
		r.Apply(routing.Update{Workloads: map[string]*routing.Workload{name: {ID: name}}})
		f.expect(r, "cluster "+name, "endpoints "+name)
		r.Apply(routing.Update{Workloads: map[string]*routing.Workload{name: nil}})
		f.expect(r, "no cluster "+name)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for st := range r.streams {
		if w := st.watches[resource.ClusterType]; len(w.marked) > 1 || len(w.pushes) > maxPushes {
			t.Errorf("%d names and %d responses are kept for a client", len(w.marked), len(w.pushes))
		}
	}
}
