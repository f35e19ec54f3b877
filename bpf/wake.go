//go:build linux

package bpf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/cilium/ebpf"
)

// A WakeEvent reports a client's packet to an endpoint whose role is Holding.
type WakeEvent struct {
	Endpoint Endpoint
	// Packet is empty if the packet could not be held. The kernel has then let it pass.
	Packet []byte
	// ifindex is the interface on which Packet arrived as a frame, or zero
	// for an IP packet of this host's own.
	ifindex uint32
}

// StopWakeEvents makes current and future calls of NextWakeEvent fail.
func (d *Datapath) StopWakeEvents() { d.wakeEvents.Close() }

// NextWakeEvent waits for the next WakeEvent.
func (d *Datapath) NextWakeEvent() (WakeEvent, error) {
	record, err := d.wakeEvents.Read()
	if err != nil {
		return WakeEvent{}, err
	}
	var header struct {
		Endpoint      Endpoint
		Index, Length uint32
	}
	n, err := binary.Decode(record.RawSample, binary.NativeEndian, &header)
	return WakeEvent{header.Endpoint, record.RawSample[n:][:header.Length], header.Index}, err
}

// Client returns the sender of a held packet.
func (e WakeEvent) Client() netip.AddrPort {
	p := e.parse()
	address, _ := netip.AddrFromSlice(p.addresses[:len(p.addresses)/2])
	return netip.AddrPortFrom(address, binary.BigEndian.Uint16(p.segment))
}

// Release sends a held packet on from where it was taken, so that the node's
// firewall and network policies judge it as they would have. Its endpoint must no
// longer be holding.
func (d *Datapath) Release(e WakeEvent) error {
	e.parse().finishChecksum(e.Endpoint)
	if e.ifindex == 0 {
		return d.raw.send(e.Endpoint.AddrPort().Addr(), e.Packet)
	}
	// This is the start of struct __sk_buff, up to its first word of scratch space.
	var context [13]uint32
	context[12] = e.ifindex
	status, err := d.programs.Programs["warren_release"].Run(&ebpf.RunOptions{Data: e.Packet, Context: context})
	if err == nil && status != 0 {
		err = errors.New("the interface is gone or down")
	}
	if err != nil {
		return fmt.Errorf("sending a held packet to interface %d: %w", e.ifindex, err)
	}
	return nil
}
