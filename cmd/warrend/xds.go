package main

import (
	"errors"
	"net"
	"net/netip"

	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/dataplane"
)

// xdsFlags point a gateway at an xDS server that is not Warren's.
type xdsFlags struct {
	addresses        []string
	delta, plaintext bool
	tls              tlsFlags
}

func (x *xdsFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&x.addresses, "xds-server", nil, "follow any ADS server at these `addresses` (HOST:PORT) instead of --control-plane; --name is then the node ID")
	flags.BoolVar(&x.delta, "xds-delta", false, "use the delta protocol with the xDS server, instead of state-of-the-world")
	flags.BoolVar(&x.plaintext, "xds-plaintext", false, "connect to the xDS server without TLS; this is the default only on loopback")
	x.tls.register(flags, "xds", "the xDS server")
}

// server returns nil without --xds-server.
func (x *xdsFlags) server() (_ *dataplane.XDSServer, err error) {
	files := x.tls.given()
	switch {
	case len(x.addresses) == 0 && (files || x.delta || x.plaintext):
		return nil, errors.New("the other --xds flags need --xds-server")
	case len(x.addresses) == 0:
		return nil, nil
	case files && x.plaintext:
		return nil, errors.New("give either --xds-plaintext or the files for TLS, not both")
	}
	server := &dataplane.XDSServer{Addresses: x.addresses, Delta: x.delta}
	if x.plaintext || !files && allLoopback(x.addresses) {
		return server, nil
	}
	server.TLS, err = x.tls.load("--xds-server")
	return server, err
}

func allLoopback(addresses []string) bool {
	for _, address := range addresses {
		host, _, _ := net.SplitHostPort(address) // One that is malformed is refused later.
		if ip, _ := netip.ParseAddr(host); host != "localhost" && !ip.IsLoopback() {
			return false
		}
	}
	return true
}
