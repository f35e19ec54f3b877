package standalone

import (
	"cmp"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/warren-rde/warren/controlplane"
)

// setAddresses fills in the addresses that a control plane hands out for a gateway on bind.
func setAddresses(config *controlplane.Config, bind netip.Addr, proxyProtocol bool) {
	config.ExtraHosts = localHosts(bind)
	given := config.PublicURL
	// If traffic may leave the machine, the public URL uses HTTPS.
	if config.PublicURL == "" && config.HTTPSPort != 0 && (config.TLSCertFile != "" || config.ACME != nil || !bind.IsLoopback()) {
		config.PublicURL = serverURL("https", config.Domain, config.HTTPSPort)
	}
	if config.PublicURL == "" && config.HTTPPort != 0 && !config.Exposed {
		config.PublicURL = serverURL("http", config.Domain, config.HTTPPort)
	}
	config.ClientServerURL = cmp.Or(given, localURL(config, bind), config.PublicURL)
	if config.ACME != nil && !proxyProtocol {
		// The administrator must get in while the CA refuses, or is one that nobody trusts.
		config.ClientServerURL = localURL(config, bind)
	}
}

// localURL returns an address of the gateway that works on this machine before
// DNS is set up, or "" if there is no safe one.
func localURL(config *controlplane.Config, bind netip.Addr) string {
	host := bind.String()
	if bind.IsUnspecified() || bind == netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
		host = "localhost"
	}
	switch {
	case config.HTTPSPort == 0 && config.HTTPOnLoopback && !bind.IsLoopback():
		return serverURL("http", "localhost", config.HTTPPort)
	case config.HTTPPort != 0 && (bind.IsLoopback() || bind.IsUnspecified() || config.HTTPSPort == 0):
		return serverURL("http", host, config.HTTPPort)
	case config.TLSCertFile == "":
		return serverURL("https", host, config.HTTPSPort)
	}
	return ""
}

func serverURL(scheme, host string, port uint16) string {
	url := scheme + "://" + net.JoinHostPort(host, strconv.Itoa(int(port)))
	if scheme == "https" {
		return strings.TrimSuffix(url, ":443")
	}
	return url
}

// localHosts returns the addresses at which a gateway on bind is reached.
func localHosts(bind netip.Addr) []string {
	if !bind.IsUnspecified() {
		return []string{bind.String()}
	}
	var hosts []string
	addresses, _ := net.InterfaceAddrs() // Without them the domain still works.
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			hosts = append(hosts, network.IP.String())
		}
	}
	return hosts
}
