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

// A Place is an address, a port and a protocol, laid out as the programs have it.
type Place struct {
	Address  [16]byte
	Port     [2]byte
	Protocol uint16
}

// TCP returns the place of a TCP port.
func TCP(at netip.AddrPort) Place { return newPlace(at, unix.IPPROTO_TCP) }

// UDP returns the place of a UDP port.
func UDP(at netip.AddrPort) Place { return newPlace(at, unix.IPPROTO_UDP) }

func newPlace(at netip.AddrPort, protocol uint16) Place {
	p := Place{Address: at.Addr().As16(), Protocol: protocol}
	binary.BigEndian.PutUint16(p.Port[:], at.Port())
	return p
}

// AddrPort returns the place without its protocol.
func (p Place) AddrPort() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16(p.Address).Unmap(), binary.BigEndian.Uint16(p.Port[:]))
}

// IsTCP is false for UDP.
func (p Place) IsTCP() bool { return p.Protocol == unix.IPPROTO_TCP }

func (p Place) String() string {
	if p.IsTCP() {
		return p.AddrPort().String() + "/TCP"
	}
	return p.AddrPort().String() + "/UDP"
}

// A Role says what is done at a place.
type Role uint32

const (
	// Frontend notes packets to the place.
	Frontend Role = iota
	// Holding is like Frontend, and also holds SYNs and datagrams.
	Holding
	// Backend notes packets to the place and from it.
	Backend
)

// PodSockets is the client address that the socket hooks report for the sockets of another network
// namespace, whose real address is not chosen yet. Before Linux 5.14 they report HostSockets for
// all sockets.
func PodSockets() netip.Prefix { return netip.PrefixFrom(netip.IPv6Unspecified(), 128) }

// HostSockets is the client address reported for the sockets of the namespace in which Load was
// called.
func HostSockets() netip.Prefix { return netip.PrefixFrom(netip.IPv6Loopback(), 128) }

// A watch is a value of the map of places.
type watch struct {
	Slot uint32
	Role Role
}

// Watch starts watching a place, or changes its role. Packets of ignored clients neither count as
// use nor are held. After an error, Watch can be called again.
func (d *Datapath) Watch(place Place, role Role, ignored []netip.Prefix) error {
	old, known := d.watches[place]
	w := watch{old.Slot, role}
	if !known {
		// Backends leave room for frontends, without which a Service could not be woken.
		limit := maxPlaces
		if role == Backend {
			limit = maxPlaces * 3 / 4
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
		return fmt.Errorf("listing the clients that %s ignores: %w", place, err)
	}
	if known && w == old {
		return nil
	}
	if err := d.maps.Places.Put(place, w); err != nil {
		return fmt.Errorf("watching %s: %w", place, err)
	}
	d.watches[place] = w
	if known {
		return nil
	}
	d.freeSlots = d.freeSlots[:max(len(d.freeSlots)-1, 0)]
	return d.countPort(place, 1)
}

// Unwatch forgets a place.
func (d *Datapath) Unwatch(place Place) error {
	w, known := d.watches[place]
	if !known {
		return nil
	}
	if err := d.maps.Places.Delete(place); err != nil {
		return fmt.Errorf("forgetting %s: %w", place, err)
	}
	delete(d.watches, place)
	d.freeSlots = append(d.freeSlots, w.Slot)
	return errors.Join(d.setIgnored(w.Slot, nil), d.countPort(place, -1))
}

// LastUse returns when a place was last used, on the clock of Now, or zero.
func (d *Datapath) LastUse(place Place) time.Duration {
	w, known := d.watches[place]
	if !known {
		return 0
	}
	return time.Duration(readWord(d.activity, 8*int64(w.Slot)))
}

// countPort keeps the bitmap of the ports that some place has.
func (d *Datapath) countPort(place Place, change int) error {
	port := place.AddrPort().Port()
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
	Server     Place
	ClientPort [2]byte
	_          uint16
}

// Exempt lets this host's packets from a port to a place pass without being held or counted, for a
// minute or until end is called. Any goroutine may call it.
func (d *Datapath) Exempt(port uint16, to Place) (end func(), err error) {
	key := probeKey{Server: to}
	binary.BigEndian.PutUint16(key.ClientPort[:], port)
	if err := d.maps.Probes.Put(key, uint64(Now()+time.Minute)); err != nil {
		return nil, fmt.Errorf("exempting a probe of %s: %w", to, err)
	}
	return func() { _ = d.maps.Probes.Delete(key) }, nil // It may have been evicted.
}
