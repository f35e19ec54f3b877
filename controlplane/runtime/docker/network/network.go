// Package network gives each workload on a container engine a network of its own, limits where it
// can connect, and lets its agent reach the gateway. docs/reference/containers.md lists the limits.
package network

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"sync"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/controlplane/runtime/docker/internal/helper"
)

// HelperLabel marks the short-lived containers of this package and of package image.
const HelperLabel = helper.Label

// DefaultPool is outside the engines' own pools, which give out so large a subnet for each network
// that Docker's run out after about 30.
var DefaultPool = netip.MustParsePrefix("10.203.0.0/16")

const (
	// subnetBits leaves room for the host, the agent and a build's router.
	subnetBits = 29
	// createAttempts allows for other programs that take a subnet at the same moment.
	createAttempts = 3
)

// Config describes an installation's networks.
type Config struct {
	Engine *client.Client
	// Pool has the addresses of all workloads. The default is DefaultPool.
	Pool netip.Prefix
	// Allow has ranges that every workload may reach, although they would be closed.
	Allow []netip.Prefix
	// HostPorts are TCP ports of this machine that stay open.
	HostPorts []uint16
}

// Networks makes networks and sets their rules. It is safe for concurrent use, though not for one network.
type Networks struct {
	config Config

	creating sync.Mutex // held from the choice of a subnet until the engine has it
	// applied has, by network, what Restrict did last.
	applied sync.Map
}

// New does no I/O.
func New(config Config) *Networks {
	config.Pool = cmp.Or(config.Pool, DefaultPool).Masked()
	return &Networks{config: config}
}

// CheckPool says why a range cannot be Config.Pool, if it cannot.
func CheckPool(pool netip.Prefix) error {
	if !pool.Addr().Is4() || pool.Bits() < 8 || pool.Bits() > subnetBits {
		return fmt.Errorf("%s is not an IPv4 range between /8 and /%d", pool, subnetBits)
	}
	return nil
}

// Ensure makes a network unless it exists. It fails if one without the labels has the name.
func (n *Networks) Ensure(ctx context.Context, name string, labels map[string]string) error {
	found, err := n.config.Engine.NetworkInspect(ctx, name, client.NetworkInspectOptions{})
	if err == nil && !hasLabels(found.Network.Labels, labels) {
		return fmt.Errorf("the engine has a network %s that is not this workload's", name)
	} else if !errdefs.IsNotFound(err) {
		return err
	}
	n.creating.Lock()
	defer n.creating.Unlock()
	var refused []netip.Prefix
	for range createAttempts {
		machine, errMachine := n.inspectMachine(ctx)
		if errMachine != nil {
			return errMachine
		}
		subnet, errSubnet := freeSubnet(n.config.Pool, name, slices.Concat(machine.addresses, machine.subnets, refused))
		if errSubnet != nil {
			return errSubnet
		}
		_, err = n.config.Engine.NetworkCreate(ctx, name, client.NetworkCreateOptions{
			Driver: "bridge", EnableIPv6: new(false), Labels: labels,
			IPAM: &network.IPAM{Driver: "default", Config: []network.IPAMConfig{{Subnet: subnet, Gateway: subnet.Addr().Next()}}},
		})
		if err == nil {
			return nil
		}
		refused = append(refused, subnet)
	}
	return fmt.Errorf("creating the network %s: %w", name, err)
}

// freeSubnet starts at a place that depends on the name, so that installations which share an engine rarely collide.
func freeSubnet(pool netip.Prefix, name string, used []netip.Prefix) (netip.Prefix, error) {
	if err := CheckPool(pool); err != nil {
		return netip.Prefix{}, err
	}
	first, count, start := binary.BigEndian.Uint32(pool.Addr().AsSlice()), uint32(1)<<(subnetBits-pool.Bits()), crc32.ChecksumIEEE([]byte(name))
	for i := range count {
		addr, _ := netip.AddrFromSlice(binary.BigEndian.AppendUint32(nil, first+(start+i)%count<<(32-subnetBits)))
		if subnet := netip.PrefixFrom(addr, subnetBits); !slices.ContainsFunc(used, subnet.Overlaps) {
			return subnet, nil
		}
	}
	return netip.Prefix{}, fmt.Errorf("all of %s is in use on this machine; give warrend another range in --container-subnet", pool)
}

// Remove removes a network that has the labels, and the helpers that a crash has left in it.
func (n *Networks) Remove(ctx context.Context, name string, labels map[string]string) error {
	n.applied.Delete(name)
	found, err := n.config.Engine.NetworkInspect(ctx, name, client.NetworkInspectOptions{})
	if err == nil && hasLabels(found.Network.Labels, labels) {
		if err = helper.RemoveAll(ctx, n.config.Engine, name); err == nil {
			_, err = n.config.Engine.NetworkRemove(ctx, name, client.NetworkRemoveOptions{})
		}
	}
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

func hasLabels(have, want map[string]string) bool {
	for key, value := range want {
		if have[key] != value {
			return false
		}
	}
	return true
}
