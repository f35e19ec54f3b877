package firewall

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/vishvananda/netlink"
)

// The link between Route and Join. RFC 7335 sets its addresses aside for use within one host.
const (
	link          = "build0"
	routerAddress = "192.0.0.1/30"
	innerAddress  = "192.0.0.2/30"
)

const (
	linkTimeout = time.Minute
	// lifetime ends a Route or a Join that nobody has removed. No build takes as long.
	lifetime = 2 * time.Hour
)

// Main carries out Apply, Route or Join. It needs CAP_NET_ADMIN.
func Main(args []string) error {
	if len(args) == 1 && args[0] == Join {
		return stayAfter(join())
	}
	var rules Rules
	if len(args) != 2 || args[0] != Apply && args[0] != Route {
		return errors.New("only warrend runs this command")
	} else if err := json.Unmarshal([]byte(args[1]), &rules); err != nil {
		return err
	}
	if err := apply(rules, args[0] == Route); err != nil {
		return fmt.Errorf("setting nftables rules: %w", err)
	}
	if args[0] == Route {
		return stayAfter(route())
	}
	return nil
}

// stayAfter keeps the container, and so its network namespace, unless err is set.
func stayAfter(err error) error {
	if err == nil {
		time.Sleep(lifetime)
	}
	return err
}

func route() error {
	pair := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: link, PeerNamespace: netlink.NsPid(1)}
	pair.Name = link
	if err := netlink.LinkAdd(pair); err != nil {
		return fmt.Errorf("adding a veth pair: %w", err)
	}
	return configure(pair, routerAddress)
}

func join() error {
	end, err := netlink.LinkByName(link)
	for deadline := time.Now().Add(linkTimeout); err != nil && time.Now().Before(deadline); end, err = netlink.LinkByName(link) {
		time.Sleep(10 * time.Millisecond)
	}
	if err != nil {
		return fmt.Errorf("waiting for the router: %w", err)
	}
	if err := configure(end, innerAddress); err != nil {
		return err
	}
	gateway, _, _ := net.ParseCIDR(routerAddress)
	if err := netlink.RouteAdd(&netlink.Route{LinkIndex: end.Attrs().Index, Gw: gateway}); err != nil {
		return fmt.Errorf("adding the default route: %w", err)
	}
	_, err = fmt.Println(Ready)
	return err
}

func configure(end netlink.Link, address string) error {
	addr, _ := netlink.ParseAddr(address) // It is a constant.
	if err := errors.Join(netlink.AddrAdd(end, addr), netlink.LinkSetUp(end)); err != nil {
		return fmt.Errorf("configuring %s: %w", link, err)
	}
	return nil
}
