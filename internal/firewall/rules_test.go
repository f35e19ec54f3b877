package firewall

import (
	"net/netip"
	"testing"
)

func TestNarrowestRangeDecides(t *testing.T) {
	p := netip.MustParsePrefix
	rules := Rules{
		Closed: []netip.Prefix{p("10.1.0.0/16"), p("10.2.0.1/32"), p("10.3.0.1/32"), p("fe80::/10")},
		Open:   []netip.Prefix{p("10.0.0.0/8"), p("10.1.2.0/24"), p("10.3.0.1/32")},
	}
	for addr, want := range map[string]bool{
		"192.0.2.1": true, "10.9.9.9": true, "10.1.1.1": false, "10.1.2.1": true, "10.2.0.1": false, "10.3.0.1": true,
		"::ffff:10.2.0.1": false, "fe80::1%eth0": false,
	} {
		if got := rules.Permits(netip.MustParseAddr(addr)); got != want {
			t.Errorf("Permits(%s) = %v", addr, got)
		}
	}
}
