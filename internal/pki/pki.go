// Package pki says how Warren's components recognise each other: by a role in
// a certificate from the installation's CA or, before they have one, by the
// join token.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
)

// CAName starts the common name of an installation's CA. A space and random letters follow it.
const CAName = "Warren CA"

// A Role is what a certificate's holder may do.
type Role string

// These are the roles. An HTTPS certificate has no role, so its key, which every proxy holds, gives
// no access to internal ports.
const (
	ControlPlane Role = "control-plane"
	Gateway      Role = "gateway"
	Envoy        Role = "envoy"
)

// APIServerName is the TLS server name of the connections on which a gateway forwards API requests
// from any client. These connections carry the gateway's certificate, so the control plane must
// serve nothing else on them: xDS would give away private keys.
const APIServerName = "api.warren.invalid"

// NewKey generates a private key for a certificate.
func NewKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// URI returns the subject alternative name that carries the role.
func (r Role) URI() *url.URL {
	return &url.URL{Scheme: "spiffe", Host: "warren", Path: "/" + string(r)}
}

// PeerRole returns the role in the peer's certificate, or "" if it has none.
// It trusts that the handshake was made with a configuration of this package.
func PeerRole(state tls.ConnectionState) Role {
	if len(state.PeerCertificates) == 0 || state.ServerName == JoinServerName {
		return ""
	}
	for _, role := range []Role{ControlPlane, Gateway, Envoy} {
		want := role.URI().String()
		if slices.ContainsFunc(state.PeerCertificates[0].URIs, func(u *url.URL) bool { return u.String() == want }) {
			return role
		}
	}
	return ""
}

// Config returns a mutual TLS configuration, for a client or a server, that
// accepts only peers in one of the given roles. Each handshake calls own, so a
// renewed certificate takes effect without a restart.
func Config(ca *x509.Certificate, own func() *tls.Certificate, peers ...Role) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	return mutual(own, func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
		if _, err := state.PeerCertificates[0].Verify(options); err != nil {
			return fmt.Errorf("the peer is not part of this installation: %w", err)
		}
		if role := PeerRole(state); !slices.Contains(peers, role) {
			return fmt.Errorf("the peer's certificate has role %q, want one of %q", role, peers)
		}
		return nil
	})
}

func mutual(own func() *tls.Certificate, verify func(tls.ConnectionState) error) *tls.Config {
	return &tls.Config{
		MinVersion:           tls.VersionTLS13,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return own(), nil },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own(), nil },
		// Peers are known by role and not by host name, so VerifyConnection
		// replaces the usual checks in both directions.
		InsecureSkipVerify:     true, //nolint:gosec // See above.
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 {
				return errors.New("the peer has no certificate")
			}
			return verify(state)
		},
	}
}
