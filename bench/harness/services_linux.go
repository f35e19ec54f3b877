package harness

import (
	"encoding/binary"
	"fmt"
	"net/netip"
)

// The made-up Services of the ebpf and nodes suites have one TCP port and two pods.
const (
	ServiceRange = "10.96.0.0/16"
	ServicePort  = 80
	PodPort      = 8080
)

// A Service is one of them, numbered from zero.
type Service int

// Name returns the name of the Service and of its Deployment.
func (s Service) Name() string { return fmt.Sprint("service-", int(s)) }

// Frontend returns its ClusterIP and port. It leaves the start of the range to Kubernetes.
func (s Service) Frontend() netip.AddrPort {
	return netip.AddrPortFrom(AddressAfter("10.96.1.0", int(s)), ServicePort)
}

// Pod returns the address of its nth pod.
func (s Service) Pod(n int) netip.AddrPort {
	return netip.AddrPortFrom(AddressAfter("10.244.0.1", 2*int(s)+n), PodPort)
}

// AddressAfter returns the nth IPv4 address from first on.
func AddressAfter(first string, n int) netip.Addr {
	number := binary.BigEndian.Uint32(netip.MustParseAddr(first).AsSlice()) + uint32(n)
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, number)))
}
