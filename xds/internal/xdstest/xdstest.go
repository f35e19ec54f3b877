// Package xdstest has the routing model that the tests of xds share.
package xdstest

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net/netip"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/test/must"
)

func gatewayAt(id, address string) routing.Endpoint {
	return routing.Endpoint{GatewayID: id, Address: netip.MustParseAddrPort(address)}
}

// Site returns a site with two gateways.
func Site() *routing.Site {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	der := must.Value(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key))
	return &routing.Site{
		Domain: "dev.example.com", PublicHost: "warren.dev.example.com", HTTPPort: 8080, HTTPSPort: 8443,
		Certificate:  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:          pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must.Value(x509.MarshalPKCS8PrivateKey(key))}),
		QUICResetKey: bytes.Repeat([]byte{7}, 32),
		UserTokens:   &gatewaypb.UserTokens{Generations: map[string]int64{"alice": 1, "bob": 2, "carol": 3}},
		Gateways:     []routing.Endpoint{gatewayAt("a", "192.0.2.1:15443"), gatewayAt("b", "[2001:db8::2]:15443")},
	}
}

// Workload returns a workload with SSH on port, an HTTP service and two sessions.
func Workload(name string, port uint16) *routing.Workload {
	id := "user-alice-" + name
	newer, older := gatewayAt("b", "[2001:db8::2]:15443"), gatewayAt("a", "192.0.2.1:15443")
	newer.SessionID, older.SessionID = "s2", "s1"
	return &routing.Workload{
		ID: id,
		Policy: &gatewaypb.Workload{
			Uid: "uid-" + name, Namespace: "default", Name: name, Owner: "alice", TokenHashes: [][]byte{[]byte("hash")},
			Services: []*gatewaypb.Service{
				{Name: "ssh", Port: 22, Protocol: gatewaypb.Protocol_PROTOCOL_TCP, Access: gatewaypb.Access_ACCESS_PUBLIC},
				{Name: "web", Port: 3000, Protocol: gatewaypb.Protocol_PROTOCOL_HTTP, Access: gatewaypb.Access_ACCESS_OWNER},
			},
		},
		Routes: []routing.Route{
			{Service: "ssh", Port: port},
			{Service: "web", Hosts: []string{"web." + id + ".dev.example.com", "web--" + id + ".dev.example.com"}},
		},
		Endpoints: []routing.Endpoint{newer, older},
	}
}
