//go:build linux

package bpf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// An Endpoint is an address, a port and a protocol, with the layout of struct endpoint in c/maps.h.
type Endpoint struct {
	Address  [16]byte
	Port     [2]byte
	Protocol uint16
}

// TCP returns the endpoint of a TCP port.
func TCP(at netip.AddrPort) Endpoint { return newEndpoint(at, unix.IPPROTO_TCP) }

// UDP returns the endpoint of a UDP port.
func UDP(at netip.AddrPort) Endpoint { return newEndpoint(at, unix.IPPROTO_UDP) }

func newEndpoint(at netip.AddrPort, protocol uint16) Endpoint {
	p := Endpoint{Address: at.Addr().As16(), Protocol: protocol}
	binary.BigEndian.PutUint16(p.Port[:], at.Port())
	return p
}

// AddrPort returns the endpoint without its protocol.
func (p Endpoint) AddrPort() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16(p.Address).Unmap(), binary.BigEndian.Uint16(p.Port[:]))
}

// IsTCP is false for UDP.
func (p Endpoint) IsTCP() bool { return p.Protocol == unix.IPPROTO_TCP }

func (p Endpoint) String() string {
	if p.IsTCP() {
		return p.AddrPort().String() + "/TCP"
	}
	return p.AddrPort().String() + "/UDP"
}

// A Role says what is done at an endpoint.
type Role uint32

const (
	// Frontend notes packets to the endpoint.
	Frontend Role = iota
	// Holding is like Frontend, and also holds SYNs and datagrams.
	Holding
	// Backend notes packets to the endpoint and from it.
	Backend
)

// PodSockets is the client address that the socket hooks report for the sockets of another network
// namespace, whose real address is not chosen yet. Before Linux 5.14 they report HostSockets for
// all sockets.
func PodSockets() netip.Prefix { return netip.PrefixFrom(netip.IPv6Unspecified(), 128) }

// HostSockets is the client address reported for the sockets of the namespace in which Load was
// called.
func HostSockets() netip.Prefix { return netip.PrefixFrom(netip.IPv6Loopback(), 128) }

// A watch is a value of the map of endpoints.
type watch struct {
	Slot uint32
	Role Role
}

// Watch starts watching an endpoint, or changes its role. Packets of ignored clients neither count as
// use nor are held. After an error, Watch can be called again.
func (d *Datapath) Watch(endpoint Endpoint, role Role, ignored []netip.Prefix) error {
	old, known := d.watches[endpoint]
	w := watch{old.Slot, role}
	if !known {
		// Backends leave room for frontends, without which a Service could not be woken.
		limit := maxEndpoints
		if role == Backend {
			limit = maxEndpoints * 3 / 4
		}
		if len(d.watches) >= limit {
			return fmt.Errorf("more than %d pairs of an address and a port are to be watched", limit)
		}
		w.Slot = uint32(len(d.watches))
		if n := len(d.freeSlots); n > 0 {
			w.Slot = d.freeSlots[n-1]
		}
		writeWord(d.activity, 8*int64(w.Slot), 0)
	}
	if err := d.setIgnored(w.Slot, ignored); err != nil {
		return fmt.Errorf("listing the clients that %s ignores: %w", endpoint, err)
	}
	if known && w == old {
		return nil
	}
	if err := d.maps.Endpoints.Put(endpoint, w); err != nil {
		return fmt.Errorf("watching %s: %w", endpoint, err)
	}
	d.watches[endpoint] = w
	if known {
		return nil
	}
	d.freeSlots = d.freeSlots[:max(len(d.freeSlots)-1, 0)]
	return d.countPort(endpoint, 1)
}

// Unwatch forgets an endpoint.
func (d *Datapath) Unwatch(endpoint Endpoint) error {
	w, known := d.watches[endpoint]
	if !known {
		return nil
	}
	if err := d.maps.Endpoints.Delete(endpoint); err != nil {
		return fmt.Errorf("forgetting %s: %w", endpoint, err)
	}
	delete(d.watches, endpoint)
	d.freeSlots = append(d.freeSlots, w.Slot)
	return errors.Join(d.setIgnored(w.Slot, nil), d.countPort(endpoint, -1))
}

// LastUse returns when an endpoint was last used, on the clock of Now, or zero.
func (d *Datapath) LastUse(endpoint Endpoint) time.Duration {
	w, known := d.watches[endpoint]
	if !known {
		return 0
	}
	return time.Duration(readWord(d.activity, 8*int64(w.Slot)))
}

// countPort keeps the bitmap of the ports that some endpoint has.
func (d *Datapath) countPort(endpoint Endpoint, change int) error {
	port := endpoint.AddrPort().Port()
	before := d.portUsers[port]
	d.portUsers[port] = before + change
	if before+change == 0 {
		delete(d.portUsers, port)
	} else if before > 0 {
		return nil
	}
	var bits uint64
	for bit := range uint16(64) {
		if d.portUsers[port&^63|bit] > 0 {
			bits |= 1 << bit
		}
	}
	return d.maps.Ports.Put(uint32(port/64), bits)
}

// An ignoredKey is a key of the trie of ignored clients.
type ignoredKey struct {
	Bits, Slot uint32
	Address    [16]byte
}

func newIgnoredKey(slot uint32, clients netip.Prefix) ignoredKey {
	const slotBits = 32
	return ignoredKey{uint32(slotBits + 128 - clients.Addr().BitLen() + clients.Bits()), slot, clients.Masked().Addr().As16()}
}

func (d *Datapath) setIgnored(slot uint32, want []netip.Prefix) error {
	have := d.ignored[slot]
	defer func() {
		d.ignored[slot] = have
		if len(have) == 0 {
			delete(d.ignored, slot)
		}
	}()
	for i, clients := range slices.Backward(have) {
		if !slices.Contains(want, clients) {
			if err := d.maps.Ignored.Delete(newIgnoredKey(slot, clients)); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
				return err
			}
			have = slices.Delete(have, i, i+1)
		}
	}
	for _, clients := range want {
		if !slices.Contains(have, clients) {
			if err := d.maps.Ignored.Put(newIgnoredKey(slot, clients), uint8(1)); err != nil {
				return err
			}
			have = append(have, clients)
		}
	}
	return nil
}

// A probeKey is a key of the map of probes.
type probeKey struct {
	Server     Endpoint
	ClientPort [2]byte
	_          uint16
}

// Exempt lets this host's packets from a port to an endpoint pass without being held or counted, for a
// minute or until end is called. Any goroutine may call it.
func (d *Datapath) Exempt(port uint16, to Endpoint) (end func(), err error) {
	key := probeKey{Server: to}
	binary.BigEndian.PutUint16(key.ClientPort[:], port)
	if err := d.maps.Probes.Put(key, uint64(Now()+time.Minute)); err != nil {
		return nil, fmt.Errorf("exempting a probe of %s: %w", to, err)
	}
	return func() { _ = d.maps.Probes.Delete(key) }, nil // It may have been evicted.
}
