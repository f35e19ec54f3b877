package dataplane

import (
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren-rde/warren/internal/routing"
)

func TestStraysAreKeptUntilTheyAreKnownToBeGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		at := func(id, address string) routing.Endpoint {
			return routing.Endpoint{GatewayID: id, Address: netip.MustParseAddrPort(address)}
		}
		a, b, c := at("a", "192.0.2.1:1"), at("b", "192.0.2.2:1"), at("c", "192.0.2.3:1")
		var r roster
		expect := func(when string, want ...routing.Endpoint) {
			t.Helper()
			if _, strays := r.get(); !slices.Equal(strays, want) {
				t.Errorf("%s: the strays are %v", when, strays)
			}
		}
		r.set([]routing.Endpoint{a, b, c})
		r.unreachable("a", true)
		r.set(nil)
		expect("all delisted", a, b, c)
		r.set([]routing.Endpoint{at("successor", "192.0.2.1:1")})
		r.unreachable("b", true)
		r.unreachable("c", false)
		expect("a replaced, b refused, c silent", c)
		time.Sleep(strayPatience + 1)
		expect("c not tried again", c)
		r.unreachable("c", false)
		expect("c silent for long")
	})
}
