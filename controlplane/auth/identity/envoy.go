package identity

import (
	"context"
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"net/url"
	"strconv"
	"time"

	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/usertoken"
)

// IssueEnvoyCertificate returns, in DER, a certificate for a client in Envoy's role.
func (a *Authority) IssueEnvoyCertificate(ctx context.Context, name string, key crypto.PublicKey, lifetime time.Duration) ([]byte, error) {
	generation, _, err := a.store.UserTokenState(ctx, usertoken.EnvoyUser(name), "")
	if err != nil {
		return nil, err
	}
	return a.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name, SerialNumber: strconv.FormatInt(generation, 10)},
		URIs:        []*url.URL{pki.Envoy.URI()},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, key, lifetime)
}

// RevokeEnvoyCertificates revokes every certificate that the Envoys of a name have now.
func (a *Authority) RevokeEnvoyCertificates(ctx context.Context, name string) (revision int64, err error) {
	return a.store.RaiseGeneration(ctx, usertoken.EnvoyUser(name))
}
