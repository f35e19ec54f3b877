//go:build linux

package bpf

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

// SendDud sends an empty datagram with a wrong checksum. NAT translates it like any
// other, and the receiving kernel discards it.
func (d *Datapath) SendDud(from, to netip.AddrPort) error {
	const udpSize, hops = 8, 64
	// The kernel fills in an IPv4 header's length and checksum.
	packet := []byte{0x45, 0, 0, 0, 0, 0, 0, 0, hops, unix.IPPROTO_UDP, 0, 0}
	if to.Addr().Is6() {
		packet = []byte{0x60, 0, 0, 0, 0, udpSize, unix.IPPROTO_UDP, hops}
	}
	start := len(packet)
	packet = append(append(packet, from.Addr().AsSlice()...), to.Addr().AsSlice()...)
	for _, word := range []uint16{from.Port(), to.Port(), udpSize} {
		packet = binary.BigEndian.AppendUint16(packet, word)
	}
	// A checksum of zero would mean that there is none.
	right := ^sum(unix.IPPROTO_UDP+udpSize, packet[start:])
	return d.raw.send(to.Addr(), binary.BigEndian.AppendUint16(packet, right%0x7fff+1))
}

// rawSockets send whole IP packets. They receive nothing.
type rawSockets struct{ v4, v6 *int }

func (r *rawSockets) open() (err error) {
	open := func(family int) (*int, error) {
		fd, err := unix.Socket(family, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.IPPROTO_RAW)
		if errors.Is(err, unix.EAFNOSUPPORT) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("opening a raw socket: %w", err)
		}
		return &fd, nil
	}
	if r.v4, err = open(unix.AF_INET); err == nil {
		r.v6, err = open(unix.AF_INET6)
	}
	return err
}

func (r *rawSockets) send(to netip.Addr, packet []byte) error {
	switch {
	case to.Is4() && r.v4 != nil:
		return unix.Sendto(*r.v4, packet, 0, &unix.SockaddrInet4{Addr: to.As4()})
	case to.Is6() && r.v6 != nil:
		return unix.Sendto(*r.v6, packet, 0, &unix.SockaddrInet6{Addr: to.As16()})
	}
	return unix.EAFNOSUPPORT
}

// namespace returns the cookie of the sockets' network namespace, or zero if the kernel will not say.
func (r *rawSockets) namespace() uint64 {
	cookie, _ := unix.GetsockoptUint64(*cmp.Or(r.v4, r.v6, new(-1)), unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	return cookie
}

func (r *rawSockets) close() {
	for _, fd := range []*int{r.v4, r.v6} {
		if fd != nil {
			unix.Close(*fd)
		}
	}
}
