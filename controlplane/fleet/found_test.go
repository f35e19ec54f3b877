package fleet

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/gatewaypb"
)

func TestFoundPorts(t *testing.T) {
	w := newWorld(t, settings())
	spec := crds.RDEAgentSpec{Owner: "alice", AutoPorts: 2, Services: []crds.Service{web("port-4000")}}
	w.putSpec("a", spec)
	change := w.connect("a", "s", "box")
	report := func(ports map[uint16]string) {
		session := *change.Session
		session.Services = map[string]crds.ServiceState{"port-4000": crds.ServiceListening}
		session.FoundPorts, change.Session = ports, &session
		w.apply(change)
	}
	want := func(when, want string) {
		t.Helper()
		var stored, routed []int32
		for _, p := range w.status("a").Ports {
			stored = append(stored, p.Port)
		}
		for _, s := range w.routed["user-alice-a"].Policy.GetServices()[1:] {
			routed = append(routed, int32(s.GetPort()))
			if s.GetAccess() != gatewaypb.Access_ACCESS_OWNER || s.GetPublicOnLoopback() || !s.GetRewriteHost() || !s.GetFound() {
				t.Errorf("%s: a found port has the rules %v", when, s)
			}
		}
		if fmt.Sprint(stored) != want || fmt.Sprint(routed) != want {
			t.Errorf("%s: the status has %v and the routes %v, want %s", when, stored, routed, want)
		}
	}

	// The service has the first one's port and the second one's name, and the last is one too many.
	report(map[uint16]string{3000: "", 4000: "", 5000: "vite", 6000: "", 7000: ""})
	want("at first", "[5000 6000]")
	w.want("a", crds.ConditionServicesListening, "True/Listening")
	first := w.status("a").Ports[0]
	if link, _ := url.Parse(first.URL); first.Label != "vite" || link.Host != "port-5000.user-alice-a.localhost:8080" || w.fleet.WorkloadUID("user-alice-a", link) == "" {
		t.Errorf("%+v is not a link that its owner can sign in to", first)
	}

	w.disconnect("s")
	w.restart(settings())
	want("without an agent", "[5000 6000]")
	report(nil)
	want("before the next agent has looked", "[5000 6000]")
	report(map[uint16]string{})
	want("when it has found nothing", "[]")

	report(map[uint16]string{5000: ""})
	want("when it has found one", "[5000]")
	spec.AutoPorts = 0
	w.putSpec("a", spec)
	want("when turned off", "[]")
}
