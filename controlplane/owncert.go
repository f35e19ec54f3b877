package controlplane

import (
	"crypto/tls"
	"log/slog"
	"sync"
	"time"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	"github.com/warren-rde/warren/internal/pki"
)

const ownCertLifetime = 24 * time.Hour

// ownCertificate renews the replica's certificate at the first handshake past
// half of its lifetime.
type ownCertificate struct {
	name      string
	authority *identity.Authority
	logger    *slog.Logger

	mu      sync.Mutex
	current *tls.Certificate
	renewAt time.Time
}

func (o *ownCertificate) get() *tls.Certificate {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Now().After(o.renewAt) {
		if err := o.renew(); err != nil {
			o.logger.Error("cannot renew the control plane's certificate", "error", err)
		}
	}
	return o.current
}

func (o *ownCertificate) renew() error {
	key, err := pki.NewKey()
	if err != nil {
		return err
	}
	der, err := o.authority.IssueRoleCertificate(pki.ControlPlane, o.name, key.Public(), ownCertLifetime)
	if err != nil {
		return err
	}
	o.current = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	// Without its monotonic reading, the time also counts a laptop's sleep.
	o.renewAt = time.Now().Round(0).Add(ownCertLifetime / 2)
	return nil
}
