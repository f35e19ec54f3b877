package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/spf13/pflag"
	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/warren-rde/warren/dataplane"
)

// xdsFlags point a gateway at an xDS server that is not Warren's.
type xdsFlags struct {
	addresses        []string
	delta, plaintext bool
	tls              transport.TLSInfo
}

func (x *xdsFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&x.addresses, "xds-server", nil, "the `addresses` (HOST:PORT) of any ADS server, in place of --control-plane; --name is the node's ID")
	flags.BoolVar(&x.delta, "xds-delta", false, "follow it in the delta protocol, not state-of-the-world")
	flags.BoolVar(&x.plaintext, "xds-plaintext", false, "use no TLS for it, as is the default only on loopback")
	flags.StringVar(&x.tls.TrustedCAFile, "xds-ca-file", "", "the PEM `file` with its CA (default: the system's)")
	flags.StringVar(&x.tls.CertFile, "xds-cert-file", "", "the PEM `file` with a client certificate for it")
	flags.StringVar(&x.tls.KeyFile, "xds-key-file", "", "the PEM `file` with that certificate's key")
}

// server returns nil without --xds-server.
func (x *xdsFlags) server() (_ *dataplane.XDSServer, err error) {
	files := x.tls.TrustedCAFile+x.tls.CertFile+x.tls.KeyFile != ""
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
	if server.TLS, err = x.tls.ClientConfig(); err != nil {
		return nil, fmt.Errorf("TLS for --xds-server: %w", err)
	}
	server.TLS.MinVersion = tls.VersionTLS12
	return server, nil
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
