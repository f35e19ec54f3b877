package identity

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/warren-rde/warren/internal/pki"
)

// backdate lets a machine whose clock is a little behind accept a new certificate.
const backdate = 5 * time.Minute

// CA returns the certificate of the installation's CA.
func (a *Authority) CA() *x509.Certificate { return a.ca }

// CAPEM returns the certificate of the installation's CA in PEM.
func (a *Authority) CAPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.ca.Raw})
}

// IssueRoleCertificate returns, in DER, a certificate with which a component
// acts in a role, as a client or a server. The name is for people.
func (a *Authority) IssueRoleCertificate(role pki.Role, name string, key crypto.PublicKey, lifetime time.Duration) ([]byte, error) {
	return a.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		URIs:        []*url.URL{role.URI()},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}, key, lifetime)
}

// IssueHTTPSCertificate returns, in DER, a server's certificate for host names
// and IP addresses. It has no role.
func (a *Authority) IssueHTTPSCertificate(hosts []string, key crypto.PublicKey, lifetime time.Duration) ([]byte, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "Warren gateway"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	addHosts(template, hosts)
	return a.issue(template, key, lifetime)
}

func addHosts(template *x509.Certificate, hosts []string) {
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
}

func (a *Authority) issue(template *x509.Certificate, key crypto.PublicKey, lifetime time.Duration) ([]byte, error) {
	now := time.Now()
	// A holder plans its renewal from the validity period, which for a short
	// lifetime must therefore not lie mostly in the past.
	template.NotBefore = now.Add(-min(backdate, lifetime/10))
	template.NotAfter = now.Add(lifetime)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.BasicConstraintsValid = true
	der, err := x509.CreateCertificate(rand.Reader, template, a.ca, key, a.caKey)
	if err != nil {
		return nil, fmt.Errorf("issuing a certificate: %w", err)
	}
	return der, nil
}
