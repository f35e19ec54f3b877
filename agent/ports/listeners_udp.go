package ports

import (
	"net/netip"
	"slices"

	"github.com/prometheus/procfs"
)

// udpUnconnected is Linux's number for the state of a socket that takes datagrams from anyone.
const udpUnconnected = 7

// udpPorts holds the ports that take datagrams to loopback, and those of them that are bound to an IPv4 address.
type udpPorts struct{ all, ipv4 listeners }

func newUDPPorts() udpPorts { return udpPorts{listeners{}, listeners{}} }

func (p udpPorts) add(rawIP []byte, port uint16, uid int) {
	p.all.add(rawIP, port, uid)
	if ip, _ := netip.AddrFromSlice(rawIP); ip.Unmap().Is4() {
		p.ipv4.add(rawIP, port, uid)
	}
}

// boundUDPPorts is listeningPorts for UDP.
func boundUDPPorts() (udpPorts, error) {
	if ports, err := udpPortsFromNetlink(); err == nil {
		return ports, nil
	}
	return udpPortsFromProc(procfs.DefaultMountPoint)
}

func udpPortsFromProc(root string) (udpPorts, error) {
	fs, err := procfs.NewFS(root)
	if err != nil {
		return udpPorts{}, err
	}
	v4, err := fs.NetUDP()
	if err != nil {
		return udpPorts{}, err
	}
	v6, _ := fs.NetUDP6() // The kernel may lack IPv6.
	ports := newUDPPorts()
	for _, row := range slices.Concat(v4, v6) {
		if row.St == udpUnconnected {
			ports.add(row.LocalAddr, uint16(row.LocalPort), int(row.UID))
		}
	}
	return ports, nil
}
