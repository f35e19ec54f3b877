package network

import (
	"net/netip"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/moby/moby/client"

	warren "github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/test/must"
)

func TestFreeSubnet(t *testing.T) {
	pool, used := netip.MustParsePrefix("10.9.0.0/26"), warren.Prefixes("10.9.0.17/28")
	for range 6 {
		subnet := must.Get(freeSubnet(pool, "name", used))(t)
		if !pool.Contains(subnet.Addr()) || subnet.Overlaps(used[0]) || subnet != subnet.Masked() {
			t.Fatalf("got %s", subnet)
		}
		used = append(used, subnet)
	}
	if subnet, err := freeSubnet(pool, "name", used); err == nil {
		t.Errorf("a full pool gave %s", subnet)
	}
}

func TestRules(t *testing.T) {
	config := Config{Pool: DefaultPool, Allow: warren.Prefixes("0.0.0.0/0")}
	m := machine{addresses: warren.Prefixes("127.0.0.1/8", "192.168.1.5/24", "192.168.1.6/24", "2001:db8::5/64"), subnets: warren.Prefixes("172.17.0.0/16")}
	rules := config.rules(m, warren.Prefixes("192.168.1.6/32", "169.254.0.0/16"))
	for addr, want := range map[string]bool{
		"203.0.113.1": true, "192.168.1.1": true, "192.168.1.6": true, "169.254.1.1": true,
		"192.168.1.5": false, "2001:db8::5": false, "172.17.0.2": false, "10.203.9.2": false, "169.254.169.254": false,
		"127.0.0.2": false, "0.0.0.0": false, "::1": false, "::": false, "fe80::1": false,
	} {
		if got := rules.Permits(netip.MustParseAddr(addr)); got != want {
			t.Errorf("Permits(%s) = %v", addr, got)
		}
	}

	before := config.rules(m, nil)
	m.addresses, m.subnets = append(m.addresses, warren.Prefixes("10.203.0.9/29", "fe80::9/64")...), append(m.subnets, warren.Prefixes("10.203.0.8/29")...)
	if after := config.rules(m, nil); !reflect.DeepEqual(before, after) {
		t.Errorf("another workload's network changed the rules to %v", after)
	}
}

func TestRemoteEngineIsRefused(t *testing.T) {
	engine := must.Get(client.New(client.WithHost("tcp://engine.invalid:2376")))(t)
	if err := Check(engine, client.ServerVersionResult{}); err == nil || runtime.GOOS == "linux" && !strings.Contains(err.Error(), "another machine") {
		t.Errorf("got %v", err)
	}
}
