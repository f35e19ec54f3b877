package server

import (
	"testing"

	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"

	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/internal/usertoken"
	"github.com/warren-rde/warren/xds/internal/xdstest"
)

func TestOnlyGatewaysThatKnowUDPGetItsListeners(t *testing.T) {
	withUDP := func(name string, port uint16) *routing.Workload {
		w := xdstest.Workload(name, port)
		w.Routes = append(w.Routes, routing.Route{Service: "dns", Port: port + 1, UDP: true})
		return w
	}
	r := newReplica(t, xdstest.Site(), withUDP("a", 2001))
	older, envoy := newFakeStream(t, r, true, nil), newFakeStream(t, r, true, &usertoken.Claims{})
	older.request(resource.ListenerType)
	older.expect("Listener +http +https +quic +tcp-2001")
	envoy.request(resource.ListenerType)
	envoy.expect("Listener +http +https +tcp-2001")
	r.put(withUDP("b", 2003))
	older.expect("Listener +tcp-2003")
	envoy.expect("Listener +tcp-2003")

	current := newTestClient(t)
	current.follow(r)
	want := proxyconfig.Listener{Port: 2002, UDP: true, Target: proxyconfig.Target{Cluster: "user-alice-a", Service: "dns"}}
	if got := (<-current.changes).Listeners["udp-2002"]; got == nil || *got != want {
		t.Errorf("the listener is %+v, want %+v", got, want)
	}
}
