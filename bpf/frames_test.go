//go:build e2e && linux

package bpf

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// TCP's flags.
const (
	fin, syn, rst, psh, ack = 1, 2, 4, 8, 16
)

// A frameSpec describes an Ethernet frame to build.
type frameSpec struct {
	from, to netip.AddrPort
	udp      bool
	flags    byte
	payload  int

	vlans                 []uint16
	ipOptions, tcpOptions int // in words; for IPv6, ipOptions is a number of headers
	fragmentAt            uint16
	moreFragments         bool
	padding               int
}

func words(values ...uint16) (b []byte) {
	for _, v := range values {
		b = binary.BigEndian.AppendUint16(b, v)
	}
	return b
}

func (c frameSpec) protocol() byte {
	if c.udp {
		return unix.IPPROTO_UDP
	}
	return unix.IPPROTO_TCP
}

func (c frameSpec) segment() []byte {
	header := words(c.from.Port(), c.to.Port(), uint16(8+c.payload), 0xbeef)
	if !c.udp {
		header = words(c.from.Port(), c.to.Port(), 1, 2, 3, 4, uint16(5+c.tcpOptions)<<12|uint16(c.flags), 1024, 0xbeef, 0)
		header = append(header, slices.Repeat([]byte{1}, 4*c.tcpOptions)...)
	}
	return append(header, slices.Repeat([]byte{'x'}, c.payload)...)
}

func (c frameSpec) frame() []byte {
	frame := []byte{2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2}
	for _, kind := range c.vlans {
		frame = append(frame, words(kind, 7)...)
	}
	addresses, rest := append(c.from.Addr().AsSlice(), c.to.Addr().AsSlice()...), c.segment()
	var more uint16
	if c.moreFragments {
		more = 1
	}
	if c.to.Addr().Is4() {
		rest = append(slices.Repeat([]byte{1}, 4*c.ipOptions), rest...)
		header := words(unix.ETH_P_IP, uint16(0x45+c.ipOptions)<<8, uint16(20+len(rest)), 1, more<<13|c.fragmentAt, 64<<8|uint16(c.protocol()), 0)
		return slices.Concat(frame, header, addresses, rest, make([]byte, c.padding))
	}

	next := c.protocol()
	if c.moreFragments || c.fragmentAt != 0 {
		rest, next = append(words(uint16(next)<<8, c.fragmentAt<<3|more, 0, 1), rest...), unix.IPPROTO_FRAGMENT
	}
	for range c.ipOptions {
		rest, next = slices.Concat([]byte{next, 1, 1, 12}, make([]byte, 12), rest), unix.IPPROTO_DSTOPTS
	}
	return slices.Concat(frame, words(unix.ETH_P_IPV6, 0x6000, 0, uint16(len(rest)), uint16(next)<<8|64), addresses, rest, make([]byte, c.padding))
}
