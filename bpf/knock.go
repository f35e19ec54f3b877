//go:build linux

package bpf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/cilium/ebpf"
)

// A Knock reports a client's packet to a place whose role is Holding.
type Knock struct {
	Place Place
	// Packet is empty if it could not be held, and has gone on its way.
	Packet []byte
	// ifindex is the interface on which Packet arrived as a frame, or zero
	// for an IP packet of this host's own.
	ifindex uint32
}

// StopKnocks makes current and future calls of NextKnock fail.
func (d *Datapath) StopKnocks() { d.knocks.Close() }

// NextKnock waits for the next Knock.
func (d *Datapath) NextKnock() (Knock, error) {
	record, err := d.knocks.Read()
	if err != nil {
		return Knock{}, err
	}
	var header struct {
		Place         Place
		Index, Length uint32
	}
	n, err := binary.Decode(record.RawSample, binary.NativeEndian, &header)
	return Knock{header.Place, record.RawSample[n:][:header.Length], header.Index}, err
}

// Client returns the sender of a held packet.
func (k Knock) Client() netip.AddrPort {
	p := k.parse()
	address, _ := netip.AddrFromSlice(p.addresses[:len(p.addresses)/2])
	return netip.AddrPortFrom(address, binary.BigEndian.Uint16(p.segment))
}

// Release sends a held packet on from where it was taken, so that the node's
// firewall and network policies judge it as they would have. Its place must no
// longer be holding.
func (d *Datapath) Release(k Knock) error {
	k.parse().finishChecksum(k.Place)
	if k.ifindex == 0 {
		return d.raw.send(k.Place.AddrPort().Addr(), k.Packet)
	}
	// This is the start of struct __sk_buff, up to its first word of scratch space.
	var context [13]uint32
	context[12] = k.ifindex
	status, err := d.programs.Programs["warren_release"].Run(&ebpf.RunOptions{Data: k.Packet, Context: context})
	if err == nil && status != 0 {
		err = errors.New("the interface is gone or down")
	}
	if err != nil {
		return fmt.Errorf("sending a held packet to interface %d: %w", k.ifindex, err)
	}
	return nil
}
