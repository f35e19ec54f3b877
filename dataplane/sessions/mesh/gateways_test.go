package mesh

import (
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren-rde/warren/internal/routing"
)

func TestDelistedGatewaysAreKeptUntilTheyAreKnownToBeGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		at := func(id, address string) routing.Endpoint {
			return routing.Endpoint{GatewayID: id, Address: netip.MustParseAddrPort(address)}
		}
		a, b, c := at("a", "192.0.2.1:1"), at("b", "192.0.2.2:1"), at("c", "192.0.2.3:1")
		var list gatewayList
		expect := func(when string, want ...routing.Endpoint) {
			t.Helper()
			if _, delisted := list.get(); !slices.Equal(delisted, want) {
				t.Errorf("%s: the delisted gateways are %v", when, delisted)
			}
		}
		list.set([]routing.Endpoint{a, b, c})
		list.markUnreachable("a", true)
		list.set(nil)
		expect("all delisted", a, b, c)
		list.set([]routing.Endpoint{at("successor", "192.0.2.1:1")})
		list.markUnreachable("b", true)
		list.markUnreachable("c", false)
		expect("a replaced, b refused, c silent", c)
		time.Sleep(delistedTimeout + 1)
		expect("c not tried again", c)
		list.markUnreachable("c", false)
		expect("c silent for long")
	})
}
