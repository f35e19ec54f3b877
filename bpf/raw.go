//go:build linux

package bpf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

// SendBadChecksum sends an empty datagram with a wrong checksum. NAT translates it like any
// other, and the receiving kernel discards it.
func (d *Datapath) SendBadChecksum(from, to netip.AddrPort) error {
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
	correct := ^onesComplementSum(unix.IPPROTO_UDP+udpSize, packet[start:])
	return d.raw.send(to.Addr(), binary.BigEndian.AppendUint16(packet, correct%0x7fff+1))
}

// rawSockets holds a descriptor for each address family that the kernel has. The sockets
// send whole IP packets and receive nothing.
type rawSockets map[int]int

// openRawSockets returns the sockets that it has opened, also with an error.
func openRawSockets() (rawSockets, error) {
	r := rawSockets{}
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		fd, err := unix.Socket(family, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.IPPROTO_RAW)
		if err == nil {
			r[family] = fd
		} else if !errors.Is(err, unix.EAFNOSUPPORT) {
			return r, fmt.Errorf("opening a raw socket: %w", err)
		}
	}
	return r, nil
}

func (r rawSockets) send(to netip.Addr, packet []byte) error {
	if fd, ok := r[unix.AF_INET]; ok && to.Is4() {
		return unix.Sendto(fd, packet, 0, &unix.SockaddrInet4{Addr: to.As4()})
	}
	if fd, ok := r[unix.AF_INET6]; ok && to.Is6() {
		return unix.Sendto(fd, packet, 0, &unix.SockaddrInet6{Addr: to.As16()})
	}
	return unix.EAFNOSUPPORT
}

// namespaceCookie identifies the sockets' network namespace. It is zero if the kernel does not say.
func (r rawSockets) namespaceCookie() (cookie uint64) {
	for _, fd := range r {
		cookie, _ = unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
	}
	return cookie
}

func (r rawSockets) close() {
	for _, fd := range r {
		unix.Close(fd)
	}
}
