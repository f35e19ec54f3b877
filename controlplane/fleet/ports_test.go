package fleet

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
)

const assigned = crds.ConditionPortsAssigned

func TestPortsAfterAChange(t *testing.T) {
	type ports = map[string]uint16
	private := tcp("a", 2000)
	private.Access = crds.AccessOwner
	// Service a has port 2000 and another RDEAgent has 2001, so 2002 is left.
	for _, tt := range []struct {
		name           string
		services       []crds.Service
		want           ports
		state, mention string
	}{
		{"externalPort dropped", []crds.Service{tcp("a", 0)}, ports{"a": 2000}, "True/Assigned", ""},
		{"service added before it", []crds.Service{tcp("b", 0), tcp("a", 0)}, ports{"a": 2000, "b": 2002}, "True/Assigned", ""},
		{"moved outside the range", []crds.Service{tcp("a", 22)}, ports{"a": 22}, "True/Assigned", ""},
		{"renamed", []crds.Service{tcp("b", 2000)}, ports{"b": 2000}, "True/Assigned", ""},
		{"requested port is not allocated", []crds.Service{tcp("b", 0), tcp("a", 2002)}, ports{"a": 2002, "b": 2000}, "True/Assigned", ""},
		{"made private", []crds.Service{private}, ports{}, "True/Assigned", "a gets no port, because its access is owner"},
		{"made UDP", []crds.Service{udp("a", 0)}, ports{"a": 2000}, "True/Assigned", ""},
		{"UDP on a sibling's number", []crds.Service{tcp("a", 0), udp("b", 2000)}, ports{"a": 2000, "b": 2000}, "True/Assigned", ""},
		{"UDP on another's number", []crds.Service{tcp("a", 0), udp("b", 2001)}, ports{"a": 2000}, "False/PortTaken", "default/other has"},
		{"made HTTP", []crds.Service{web("a")}, ports{}, "True/Assigned", ""},
		{"another's port", []crds.Service{tcp("a", 0), tcp("b", 2001)}, ports{"a": 2000}, "False/PortTaken", "2001, which RDEAgent default/other has"},
		{"a sibling's port", []crds.Service{tcp("b", 2000), tcp("a", 0)}, ports{"a": 2000}, "False/PortTaken", "service a has"},
		{"the HTTPS port", []crds.Service{tcp("a", 8443)}, ports{}, "False/PortTaken", "HTTPS"},
		{"too many", []crds.Service{tcp("a", 0), tcp("b", 0), tcp("c", 0)}, ports{"a": 2000, "b": 2002}, "False/PortRangeExhausted", "c has no port, because all of 2000-2002"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			w := newWorld(t, settings())
			w.put("x", tcp("a", 2000))
			w.put("other", tcp("a", 2001))
			w.settle()
			w.put("x", tt.services...)
			if diff := cmp.Diff(tt.want, storedPorts(w.status("x"))); diff != "" {
				t.Errorf("status (-want +got):\n%s", diff)
			}
			published := ports{}
			for _, route := range w.routed["user-alice-x"].Routes {
				setOrDelete(published, route.Service, route.Port)
			}
			if diff := cmp.Diff(tt.want, published); diff != "" {
				t.Errorf("routes (-want +got):\n%s", diff)
			}
			w.want("x", assigned, tt.state, tt.mention)
			w.want("other", assigned, "True/Assigned")
		})
	}
}

func udp(name string, externalPort int32) crds.Service {
	s := tcp(name, externalPort)
	s.Protocol = crds.ProtocolUDP
	return s
}

func TestServicesThatShareANumberPartWhenTheirProtocolsMeet(t *testing.T) {
	w := newWorld(t, settings())
	w.put("x", tcp("a", 2000), udp("b", 2000))
	if s := w.status("x").Services; s[0].UDP || !s[1].UDP || !w.routed["user-alice-x"].Routes[1].UDP {
		t.Errorf("the services are %+v", s)
	}
	w.put("x", tcp("a", 0), tcp("b", 0))
	if a, b := w.port("x", "a"), w.port("x", "b"); a != 2000 || b == 2000 || b == 0 {
		t.Errorf("the ports are %d and %d", a, b)
	}
}

func TestPortProblemsHeal(t *testing.T) {
	w := newWorld(t, settings())
	w.busy[2002] = true
	w.put("a", tcp("s", 2000))
	w.put("b", tcp("s", 2000))
	w.put("c", tcp("s", 0))
	w.put("d", tcp("s", 0))
	w.put("e", tcp("s", 0))
	w.want("b", assigned, "False/PortTaken", "default/a")
	w.want("d", assigned, "False/PortRangeExhausted")

	w.remove("a")
	w.remove("c")
	if b, d := w.port("b", "s"), w.port("d", "s"); b != 2000 || d != 2001 {
		t.Errorf("the released ports went to b: %d, d: %d", b, d)
	}
	w.want("e", assigned, "False/PortRangeExhausted")
	delete(w.busy, 2002)
	w.now = w.now.Add(PortRetryInterval)
	w.want("e", assigned, "True/Assigned")

	w.apply(store.GatewayChange{ID: "g", Gateway: &store.Gateway{Name: "edge", ListenErrors: map[uint16]string{2000: "address already in use"}}})
	w.want("b", assigned, "False/ListenFailed", "edge", "2000", "address already in use")
	w.want("d", assigned, "True/Assigned")
	if w.port("b", "s") != 2000 {
		t.Error("a listen error moved the port")
	}
	w.apply(store.GatewayChange{ID: "g", Gateway: &store.Gateway{Name: "edge"}})
	w.want("b", assigned, "True/Assigned")
}

func TestPortsSurviveNewSettings(t *testing.T) {
	w := newWorld(t, settings())
	w.put("a", tcp("kept", 0), tcp("displaced", 0))
	kept, displaced := w.port("a", "kept"), w.port("a", "displaced")

	s := settings()
	s.FirstPort, s.LastPort, s.HTTPPort = 3000, 3000, displaced
	w.restart(s)
	if routes := w.routed["user-alice-a"].Routes; len(routes) != 1 || routes[0].Port != kept {
		t.Errorf("before any new status the routes are %v", routes)
	}
	if w.port("a", "kept") != kept || w.port("a", "displaced") != 3000 {
		t.Errorf("the ports are %v", storedPorts(w.status("a")))
	}
}

// TestRandomHistories changes RDEAgents also between a plan and its write.
func TestRandomHistories(t *testing.T) {
	s := settings()
	s.LastPort = 2005
	for seed := range uint64(100) {
		w, random := newWorld(t, s), rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // It must be repeatable.
		var planned []store.StatusWrite
		for step := range 60 {
			key := fmt.Sprintf("n%d/a%d", random.IntN(2), random.IntN(4))
			switch random.IntN(4) {
			case 0:
				w.remove(key)
			case 1:
				w.write(planned)
				planned = w.planner.Next(w.now)
			default:
				services := []crds.Service{tcp("auto", 0), tcp("s", []int32{0, 2000, 2001, 22}[random.IntN(4)])}
				w.put(key, services[random.IntN(2):]...)
			}

			stored, published := map[uint16]int{}, map[uint16]int{}
			for _, status := range w.statuses {
				for _, service := range status.Services {
					stored[uint16(service.Port)]++
				}
			}
			for _, routed := range w.routed {
				for _, route := range routed.Routes {
					published[route.Port]++
				}
			}
			for port := range stored {
				if port != 0 && (stored[port] > 1 || published[port] > 1) {
					t.Fatalf("seed %d, step %d: port %d is stored %d times and published %d times", seed, step, port, stored[port], published[port])
				}
			}
		}
		w.write(planned)
		w.now = w.now.Add(PortRetryInterval)
		w.settle()

		// A new leader, which looks at everything, must find nothing that was missed.
		incremental := w.routed
		w.restart(s)
		if n := w.settle(); n != 0 {
			t.Fatalf("seed %d: a new leader rewrote %d statuses", seed, n)
		}
		if diff := cmp.Diff(w.routed, incremental, compareModel...); diff != "" {
			t.Fatalf("seed %d: (-from scratch +incremental):\n%s", seed, diff)
		}
		for key := range w.agents {
			w.remove(key)
		}
		if f := w.fleet; len(f.byUID)+len(f.identities)+len(f.holders)+len(f.requesters)+len(f.lagging) != 0 {
			t.Fatalf("seed %d: an empty fleet still holds %+v", seed, f)
		}
	}
}
