package network

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/firewall"
)

const watchInterval = 5 * time.Second

// A machine is what the rules depend on.
type machine struct {
	// addresses are the machine's own, each with the length of its subnet.
	addresses []netip.Prefix
	// subnets are those of the engine's bridges.
	subnets []netip.Prefix
}

func (n *Networks) inspectMachine(ctx context.Context) (m machine, _ error) {
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return m, fmt.Errorf("listing this machine's addresses: %w", err)
	}
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			m.addresses = append(m.addresses, prefix)
		}
	}
	list, err := n.config.Engine.NetworkList(ctx, client.NetworkListOptions{})
	if err != nil {
		return m, fmt.Errorf("listing the engine's networks: %w", err)
	}
	for _, network := range list.Items {
		for _, config := range network.IPAM.Config {
			// The subnet of a macvlan is the local network itself.
			if network.Driver == "bridge" && config.Subnet.IsValid() {
				m.subnets = append(m.subnets, config.Subnet)
			}
		}
	}
	return m, nil
}

// Rules returns the rules that a workload gets now, given the ranges that are opened for it alone.
func (n *Networks) Rules(ctx context.Context, allow []netip.Prefix) (firewall.Rules, error) {
	m, err := n.inspectMachine(ctx)
	return n.config.rules(m, allow), err
}

// rules leaves out all that is inside the pool, so that one workload's network changes no other's rules.
func (c *Config) rules(m machine, allow []netip.Prefix) firewall.Rules {
	rules := firewall.Rules{
		Open:   slices.Concat(c.Allow, allow),
		Closed: slices.Concat(runtime.MetadataRanges(), runtime.Prefixes("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "::/127", "ff00::/8"), []netip.Prefix{c.Pool}),
	}
	for _, subnet := range m.subnets {
		if subnet.Bits() < c.Pool.Bits() || !c.Pool.Overlaps(subnet) {
			rules.Closed = append(rules.Closed, subnet)
		}
	}
	for _, address := range m.addresses {
		addr := address.Addr()
		if c.Pool.Contains(addr) || addr.IsLoopback() || addr.Is6() && addr.IsLinkLocalUnicast() {
			continue
		}
		rules.Closed = append(rules.Closed, netip.PrefixFrom(addr, addr.BitLen()))
		for _, port := range c.HostPorts {
			if port != 0 {
				rules.Ports = append(rules.Ports, netip.AddrPortFrom(addr, port))
			}
		}
	}
	slices.SortFunc(rules.Closed, netip.Prefix.Compare)
	slices.SortFunc(rules.Ports, netip.AddrPort.Compare)
	return rules
}

// Watch calls changed whenever Restrict would set other rules, until ctx ends.
func (n *Networks) Watch(ctx context.Context, changed func()) {
	last, _ := n.Rules(ctx, nil) // After a failure, the first success counts as a change.
	for backoff.Sleep(ctx, watchInterval) {
		if rules, err := n.Rules(ctx, nil); err == nil && !reflect.DeepEqual(rules, last) {
			last = rules
			changed()
		}
	}
}
