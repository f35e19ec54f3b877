package fleet

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/testing/protocmp"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/routing"
)

var compareModel = []cmp.Option{protocmp.Transform(), cmpopts.EquateComparable(netip.AddrPort{})}

func TestRoutingModel(t *testing.T) {
	s := settings()
	s.Access.TCP = crds.AccessAuthenticated
	w := newWorld(t, s)
	w.put("team/studio",
		crds.Service{Name: "ssh", Port: 22, Protocol: "TCP", Access: "public", ExternalPort: 2222, AllowFrom: []string{"192.0.2.7"}},
		crds.Service{Name: "db", Port: 5432, Protocol: "TCP"},
		crds.Service{Name: "web", Port: 80, Protocol: "HTTP", SharedWith: []string{"bob"}, AppProtocol: "h2c", RewriteHost: true},
		crds.Service{Name: "damaged", Port: 81, Protocol: "HTTP", Access: "public", AllowFrom: []string{"nonsense"}})
	w.apply(store.AgentTokensChange{UID: "1", Tokens: []store.AgentToken{{SHA256: []byte("hash")}}})
	older := w.connect("team/studio", "older", "laptop")
	w.connect("team/studio", "newer", "laptop")
	w.apply(older) // Writing a session again does not make it the newest.
	w.settle()

	mesh := older.Session.MeshAddress
	want := map[string]*routing.Workload{"user-alice-studio": {
		ID: "user-alice-studio",
		Policy: &gatewaypb.Workload{
			Uid: "1", Namespace: "team", Name: "studio", Owner: "alice", TokenHashes: [][]byte{[]byte("hash")},
			Services: []*gatewaypb.Service{
				{Name: "ssh", Port: 22, Protocol: gatewaypb.Protocol_PROTOCOL_TCP, Access: gatewaypb.Access_ACCESS_PUBLIC, AllowFrom: []string{"192.0.2.7/32"}},
				{Name: "db", Port: 5432, Protocol: gatewaypb.Protocol_PROTOCOL_TCP, Access: gatewaypb.Access_ACCESS_AUTHENTICATED},
				{Name: "web", Port: 80, Protocol: gatewaypb.Protocol_PROTOCOL_HTTP, Access: gatewaypb.Access_ACCESS_OWNER, SharedWith: []string{"bob"}, H2C: true, RewriteHost: true},
			},
		},
		Routes: []routing.Route{
			{Service: "ssh", Port: 2222},
			{Service: "web", Hosts: []string{"web.user-alice-studio.localhost", "web--user-alice-studio.localhost"}, HTTPSHost: "web--user-alice-studio.localhost"},
		},
		Endpoints: []routing.Endpoint{{Address: mesh, GatewayID: "g", SessionID: "newer"}, {Address: mesh, GatewayID: "g", SessionID: "older"}},
	}}
	if diff := cmp.Diff(want, w.routed, compareModel...); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSite(t *testing.T) {
	f, mesh := New(settings()), netip.MustParseAddrPort("127.0.0.2:15443")
	for i, tt := range []struct {
		change store.Change
		want   bool
	}{
		{nil, true},
		{store.GatewayChange{ID: "g", Gateway: &store.Gateway{MeshAddress: mesh}}, true},
		{store.GatewayChange{ID: "g", Gateway: &store.Gateway{MeshAddress: mesh, Draining: true}}, true},
		{store.GatewayChange{ID: "g", Gateway: &store.Gateway{MeshAddress: mesh, Draining: true, Name: "renamed"}}, false},
		{store.GatewayChange{ID: "gone", Gateway: &store.Gateway{}}, true},
		{store.GatewayChange{ID: "gone"}, true},
		{store.RevocationChange{ID: "kept", Revoked: true}, true},
		{store.RevocationChange{ID: "pruned", Revoked: true}, true},
		{store.RevocationChange{ID: "pruned"}, true},
		{store.GenerationChange{User: "bob", Generation: 2}, true},
		{store.AgentTokensChange{UID: "1"}, false},
	} {
		f.Apply(tt.change)
		if f.TakeSiteChanged() != tt.want {
			t.Errorf("step %d: changed should be %v", i, tt.want)
		}
	}
	want := &routing.Site{
		Domain: "localhost", PublicHost: "localhost", HTTPPort: 8080, HTTPSPort: 8443,
		UserTokens: &gatewaypb.UserTokens{RevokedIds: []string{"kept"}, Generations: map[string]int64{"bob": 2}, SignInUrl: "http://localhost:8080"},
		Gateways:   []routing.Endpoint{{Address: mesh, GatewayID: "g", Draining: true}},
	}
	if diff := cmp.Diff(want, f.Site(), compareModel...); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestOlderKeepsAContestedIdentity(t *testing.T) {
	w := newWorld(t, settings())
	w.put("z/studio", web("web"))
	w.put("a/studio", web("web"), tcp("ssh", 0))
	w.put("z/studio", web("web"), web("more"))
	w.wantPhase("a/studio", crds.PhaseFailed)
	w.want("a/studio", crds.ConditionConflict, "True/IdentityTaken", "z/studio", "user-alice-studio")
	w.want("z/studio", crds.ConditionConflict, "/")
	if s := w.status("a/studio").Services; s[0].URL != "" || s[1].Port != 0 || w.routed["user-alice-studio"].Policy.Namespace != "z" {
		t.Errorf("the newer has %+v, and the model is %+v", s, w.routed)
	}

	w.remove("z/studio")
	w.want("a/studio", crds.ConditionConflict, "/")
	if routed := w.routed["user-alice-studio"]; routed.Policy.Namespace != "a" || len(routed.Routes) != 2 {
		t.Errorf("after the older went, the model is %+v", routed)
	}
	w.remove("a/studio")
	if len(w.routed) != 0 {
		t.Errorf("after both went, the model is %+v", w.routed)
	}
}

func TestStatusFollowsTheAgent(t *testing.T) {
	w := newWorld(t, settings())
	spec := crds.RDEAgentSpec{Owner: "alice", Services: []crds.Service{tcp("ssh", 0), web("web")}, TTL: new(intstr.FromString("30m"))}
	w.putSpec("a", spec)
	if !w.fleet.StatusLags(w.revision) {
		t.Error("a status that is not written yet does not lag")
	}
	w.wantPhase("a", crds.PhasePending)
	if w.fleet.StatusLags(w.revision) {
		t.Error("a status that is written lags")
	}
	w.want("a", crds.ConditionIdleSleep, "Unknown/NoAgent", "-- COMMAND")
	portsSince := w.status("a").Conditions[2].LastTransitionTime

	w.now = w.now.Add(time.Hour)
	change := w.connect("a", "1", "laptop")
	w.wantPhase("a", crds.PhaseReady)
	w.want("a", crds.ConditionIdleSleep, "False/NothingToStop", "ttl does nothing")
	if c := w.status("a").Conditions; !c[0].LastTransitionTime.Time.Equal(w.now) || !c[2].LastTransitionTime.Equal(&portsSince) {
		t.Errorf("only conditions that changed should have a new time: %+v", c)
	}
	type states = map[string]crds.ServiceState
	for _, tt := range []struct {
		states         states
		state, mention string
	}{
		{states{"ssh": crds.ServiceListening}, "Unknown/NotChecked", ""},
		{states{"web": crds.ServiceNotListening}, "False/NotListening", "localhost:3000 for service web"},
		{states{"ssh": crds.ServicePortNotAllowed, "web": crds.ServiceListening}, "False/PortNotAllowed", "--allow-ports"},
		{states{"ssh": crds.ServiceListening, "web": crds.ServiceListening}, "True/Listening", ""},
	} {
		change.Session = new(*change.Session)
		change.Session.Services = tt.states
		w.apply(change)
		w.want("a", crds.ConditionServicesListening, tt.state, tt.mention)
		if got := w.status("a").Services[1].State; got != tt.states["web"] {
			t.Errorf("web is %q, want %q", got, tt.states["web"])
		}
	}

	w.connect("a", "2", "laptop")
	w.want("a", crds.ConditionDuplicateAgent, "/")
	w.connect("a", "3", "desktop")
	w.want("a", crds.ConditionDuplicateAgent, "True/SeveralAgents", "2 agents", `"desktop" () serves`, `"laptop" () stands by`)
	w.disconnect("3")
	w.want("a", crds.ConditionDuplicateAgent, "/")

	port := w.port("a", "ssh")
	spec.Suspended, spec.TTL = true, nil
	w.putSpec("a", spec)
	w.disconnect("1")
	w.disconnect("2")
	w.wantPhase("a", crds.PhaseSuspended)
	w.want("a", crds.ConditionIdleSleep, "/")
	if w.port("a", "ssh") != port || !w.routed["user-alice-a"].Policy.Suspended {
		t.Error("a suspended workload should keep its port and be marked for the gateways")
	}
	spec.Suspended = false
	w.putSpec("a", spec)
	w.wantPhase("a", crds.PhaseOffline)
}

func TestURLs(t *testing.T) {
	agent := &crds.RDEAgent{Spec: crds.RDEAgentSpec{Owner: "o"}}
	agent.Name = "n"
	for _, tt := range []struct {
		public      string
		httpsPort   uint16
		url, secure string
	}{
		{"http://d.test:8080", 8443, "http://w.user-o-n.d.test:8080", "https://w--user-o-n.d.test:8443"},
		{"http://d.test:80", 443, "http://w.user-o-n.d.test", "https://w--user-o-n.d.test"},
		{"http://other.test", 0, "http://w.user-o-n.d.test", ""},
		{"https://other.test", 8443, "https://w--user-o-n.d.test", "https://w--user-o-n.d.test"},
		{"https://other.test:9443", 0, "https://w--user-o-n.d.test:9443", "https://w--user-o-n.d.test:9443"},
	} {
		public, _ := url.Parse(tt.public)
		s := Settings{Domain: "d.test", HTTPPort: 8080, HTTPSPort: tt.httpsPort, PublicURL: public}
		if got, secure := s.urls(agent, "w"); got != tt.url || secure != tt.secure {
			t.Errorf("%+v: got %q and %q", tt, got, secure)
		}
	}
}

func TestHTTPSHostsAreThoseOfTheURLs(t *testing.T) {
	for acme, want := range map[bool][]string{
		false: {"ui--user-alice-a.dev.example.com", "web--user-alice-a.dev.example.com"},
		true:  {"ui.user-alice-a.dev.example.com", "web--user-alice-a.dev.example.com"},
	} {
		s := settings()
		s.Domain, s.ACME = "dev.example.com", acme
		w := newWorld(t, s)
		w.put("a", web("ui"), web("web"), tcp("ssh", 0))
		w.settle()
		if got := w.routed["user-alice-a"].HTTPSHosts(); !slices.Equal(got, want) {
			t.Errorf("with ACME %v: got %q, want %q", acme, got, want)
		}
		for i, host := range want {
			if got := w.status("a").Services[i].HTTPSURL; got != "https://"+host+":8443" {
				t.Errorf("with ACME %v: the URL of %s is %s", acme, host, got)
			}
		}
	}
}

func TestExactHosts(t *testing.T) {
	w := newWorld(t, settings())
	for i := range maxExactHosts + 1 {
		w.put(fmt.Sprint("a", i), web("web"), tcp("ssh", 0))
	}
	listed := func(i int) bool {
		return slices.Contains(w.fleet.ExactHosts(), fmt.Sprintf("web--user-alice-a%d.localhost", i))
	}
	if len(w.fleet.ExactHosts()) != maxExactHosts || !listed(0) || listed(maxExactHosts) {
		t.Fatalf("%d are listed, and they should be the first %d", len(w.fleet.ExactHosts()), maxExactHosts)
	}
	w.remove("a0")
	if listed(0) || !listed(maxExactHosts) {
		t.Error("the host that waited did not take the free place")
	}

	s := settings()
	s.Domain = "dev.example.com"
	w.restart(s)
	if len(w.fleet.ExactHosts()) != 0 {
		t.Error("hosts that a wildcard covers are listed")
	}
}

func TestAChangeTouchesOneWorkload(t *testing.T) {
	w := newWorld(t, settings())
	for i := range 1000 {
		w.put(fmt.Sprint("a", i), web("web"), tcp("ssh", 0))
	}
	w.settle()
	for name, change := range map[string]store.Change{
		"session": store.SessionChange{ID: "s", Session: &store.Session{WorkloadUID: "700"}},
		"token":   store.AgentTokensChange{UID: "700"},
		"spec":    w.agents["a700"],
	} {
		w.fleet.Apply(change)
		if routes, statuses := len(w.fleet.TakeWorkloads()), len(w.planner.stale.items); routes != 1 || statuses != 1 {
			t.Errorf("one %s made %d routes and %d statuses stale", name, routes, statuses)
		}
		w.settle()
	}

	// Nearly all are waiting for a port, but only the first in line gets to look.
	w.remove("a0")
	waiting := slices.Clone(w.planner.waitingForPort.items)
	if writes := w.planner.Next(w.now); len(writes) != 1 || w.planner.waitingForPort.items[0] != waiting[2] {
		t.Errorf("one free port led to %d writes", len(writes))
	}
}
