//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

// The made-up Services of the ebpf and nodes suites have one TCP port and two pods.
const (
	serviceRange = "10.96.0.0/16"
	servicePort  = 80
	podPort      = 8080
)

// A service is one of them, numbered from zero.
type service int

func (s service) name() string { return fmt.Sprint("service-", int(s)) }

// frontend leaves the start of the range to Kubernetes.
func (s service) frontend() netip.AddrPort {
	return netip.AddrPortFrom(addressAfter("10.96.1.0", int(s)), servicePort)
}

func (s service) pod(n int) netip.AddrPort {
	return netip.AddrPortFrom(addressAfter("10.244.0.1", 2*int(s)+n), podPort)
}

func addressAfter(first string, n int) netip.Addr {
	number := binary.BigEndian.Uint32(netip.MustParseAddr(first).AsSlice()) + uint32(n)
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, number)))
}
