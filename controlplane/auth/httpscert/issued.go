package httpscert

import (
	"slices"
	"time"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/internal/pki"
)

const (
	lifetime = 90 * 24 * time.Hour
	// renewAfter leaves two months of validity, so gateways keep serving through a long outage of
	// the control plane.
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

// Pair returns a certificate that covers the fixed hosts and the exact hosts. It returns the same
// pointer until the exact hosts change or the certificate is due for renewal.
func (i *Issued) Pair(exact []string) (*Pair, error) {
	// Round drops the monotonic clock reading, which does not advance while a laptop sleeps.
	now := time.Now().Round(0)
	if slices.Equal(exact, i.exact) && now.Before(i.renewAt) {
		return i.current, nil
	}
	key, err := pki.NewKey()
	if err != nil {
		return nil, err
	}
	keyPEM, err := pki.EncodeKey(key)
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
	i.current = &Pair{Certificate: pki.EncodeChain(der), Key: keyPEM}
	return i.current, nil
}
