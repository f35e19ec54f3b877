package identity

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"time"

	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/usertoken"
)

const (
	caYears = 20
	// backdate lets a machine whose clock is a little behind accept a new certificate.
	backdate = 5 * time.Minute
)

// An issuer is a CA's certificate with its private key.
type issuer struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// newIssuer creates a self-signed CA.
func newIssuer(name string) (issuer, error) {
	key, err := pki.NewKey()
	if err != nil {
		return issuer{}, err
	}
	now := time.Now()
	template := &x509.Certificate{
		// The suffix keeps two installations apart in one trust store.
		Subject:               pkix.Name{CommonName: name + " " + rand.Text()[:8]},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.AddDate(caYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return issuer{}, err
	}
	certificate, err := x509.ParseCertificate(der)
	return issuer{certificate, key}, err
}

// issue completes a template and returns the signed certificate in DER.
func (i issuer) issue(template *x509.Certificate, key crypto.PublicKey, lifetime time.Duration) ([]byte, error) {
	now := time.Now()
	// A holder plans its renewal from the validity period, so a short-lived certificate is
	// backdated by only a small part of its lifetime.
	template.NotBefore = now.Add(-min(backdate, lifetime/10))
	template.NotAfter = now.Add(lifetime)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.BasicConstraintsValid = true
	der, err := x509.CreateCertificate(rand.Reader, template, i.certificate, key, i.key)
	if err != nil {
		return nil, fmt.Errorf("issuing a certificate: %w", err)
	}
	return der, nil
}

// hostTemplate returns the template of a certificate for host names and IP addresses.
func hostTemplate(name string, hosts []string, usages ...x509.ExtKeyUsage) *x509.Certificate {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, ExtKeyUsage: usages}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

// CA returns the certificate of the installation's CA.
func (a *Authority) CA() *x509.Certificate { return a.ca.certificate }

// CAPEM returns the certificate of the installation's CA in PEM.
func (a *Authority) CAPEM() []byte { return pki.EncodeChain(a.CA().Raw) }

// IssueRoleCertificate returns a DER certificate with which a component acts in a role, as a
// client or a server. The name is only for people to read.
func (a *Authority) IssueRoleCertificate(role pki.Role, name string, key crypto.PublicKey, lifetime time.Duration) ([]byte, error) {
	return a.ca.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		URIs:        []*url.URL{role.URI()},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}, key, lifetime)
}

// IssueHTTPSCertificate returns a DER server certificate for host names and IP addresses. The
// certificate has no role.
func (a *Authority) IssueHTTPSCertificate(hosts []string, key crypto.PublicKey, lifetime time.Duration) ([]byte, error) {
	return a.ca.issue(hostTemplate("Warren gateway", hosts, x509.ExtKeyUsageServerAuth), key, lifetime)
}

// IssueEnvoyCertificate returns a DER client certificate with Envoy's role.
func (a *Authority) IssueEnvoyCertificate(ctx context.Context, name string, key crypto.PublicKey, lifetime time.Duration) ([]byte, error) {
	generation, _, err := a.store.UserTokenState(ctx, usertoken.EnvoyUser(name), "")
	if err != nil {
		return nil, err
	}
	return a.ca.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name, SerialNumber: strconv.FormatInt(generation, 10)},
		URIs:        []*url.URL{pki.Envoy.URI()},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, key, lifetime)
}

// RevokeEnvoyCertificates revokes every certificate that has been issued for an Envoy's name.
func (a *Authority) RevokeEnvoyCertificates(ctx context.Context, name string) (revision int64, err error) {
	return a.store.RaiseGeneration(ctx, usertoken.EnvoyUser(name))
}

// NewEtcdCertificate returns a new CA, and a certificate and key with which etcd's members and
// clients authenticate each other, all in PEM. The CA is not the installation's, because etcd
// would then accept a gateway's certificate.
func NewEtcdCertificate(hosts []string) (caPEM, certificatePEM, keyPEM []byte, err error) {
	ca, err := newIssuer("Warren etcd CA")
	if err != nil {
		return nil, nil, nil, err
	}
	key, err := pki.NewKey()
	if err != nil {
		return nil, nil, nil, err
	}
	template := hostTemplate("warren", hosts, x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth)
	der, err := ca.issue(template, key.Public(), time.Until(ca.certificate.NotAfter))
	if err != nil {
		return nil, nil, nil, err
	}
	keyPEM, err = pki.EncodeKey(key)
	return pki.EncodeChain(ca.certificate.Raw), pki.EncodeChain(der), keyPEM, err
}
