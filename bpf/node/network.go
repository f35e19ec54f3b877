//go:build linux

package node

import (
	"errors"
	"net/netip"
	"slices"

	socket "github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// network is a snapshot of the node's interfaces, routes and addresses.
type network struct {
	links []netlink.Link
	// uplinks has the indexes of the interfaces with a default route.
	uplinks map[int]bool
	vlans   bool
	// addresses are sorted.
	addresses []netip.Addr
}

// readNetwork starts again if the kernel says that a list changed while it was read.
func readNetwork() (n network, err error) {
	const attempts = 10
	for range attempts {
		if n, err = readNetworkOnce(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return n, err
}

func readNetworkOnce() (network, error) {
	links, errLinks := netlink.LinkList()
	routes, errRoutes := netlink.RouteList(nil, netlink.FAMILY_ALL)
	addresses, errAddresses := netlink.AddrList(nil, netlink.FAMILY_ALL)

	n := network{links: links, uplinks: map[int]bool{}}
	n.vlans = slices.ContainsFunc(links, func(link netlink.Link) bool { return link.Type() == "vlan" })
	for _, route := range routes {
		if route.Dst != nil && !route.Dst.IP.IsUnspecified() {
			continue
		}
		n.uplinks[route.LinkIndex] = true
		for _, hop := range route.MultiPath {
			n.uplinks[hop.LinkIndex] = true
		}
	}
	// In IPVS mode, kube-proxy puts every ClusterIP on an interface of this name.
	ipvs := slices.IndexFunc(links, func(link netlink.Link) bool { return link.Attrs().Name == "kube-ipvs0" })
	for _, address := range addresses {
		ip, _ := netip.AddrFromSlice(address.IP)
		ip = ip.Unmap()
		if ip.IsGlobalUnicast() && (ipvs < 0 || address.LinkIndex != links[ipvs].Attrs().Index) {
			n.addresses = append(n.addresses, ip)
		}
	}
	slices.SortFunc(n.addresses, netip.Addr.Compare)
	n.addresses = slices.Compact(n.addresses)
	return n, errors.Join(errLinks, errRoutes, errAddresses)
}

// subscribe returns a socket that gets a notice when an interface or an address changes.
func subscribe() (*socket.Conn, error) {
	return socket.Dial(unix.NETLINK_ROUTE, &socket.Config{Groups: unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR})
}
