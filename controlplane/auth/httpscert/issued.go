package httpscert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"time"

	"github.com/warren-rde/warren/controlplane/auth/identity"
)

const (
	lifetime = 90 * 24 * time.Hour
	// renewAfter leaves gateways two months in which the control plane may be away.
	renewAfter = lifetime / 3
)

// Issued keeps a certificate from the installation's CA up to date. It is not
// safe for concurrent use.
type Issued struct {
	authority *identity.Authority
	fixed     []string

	current *Pair
	exact   []string
	renewAt time.Time
}

// NewIssued returns a source of certificates that always cover the fixed hosts.
func NewIssued(authority *identity.Authority, fixed []string) *Issued {
	return &Issued{authority: authority, fixed: fixed}
}

// Pair returns a certificate that also covers the exact hosts. It is the same
// one until those change or it is due for renewal.
func (i *Issued) Pair(exact []string) (*Pair, error) {
	// Without its monotonic reading, the time also counts a laptop's sleep.
	now := time.Now().Round(0)
	if slices.Equal(exact, i.exact) && now.Before(i.renewAt) {
		return i.current, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	hosts := slices.Concat(i.fixed, exact)
	slices.Sort(hosts)
	der, err := i.authority.IssueHTTPSCertificate(slices.Compact(hosts), key.Public(), lifetime)
	if err != nil {
		return nil, err
	}
	i.exact, i.renewAt = exact, now.Add(renewAfter)
	i.current = &Pair{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
	return i.current, nil
}
