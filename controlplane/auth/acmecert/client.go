package acmecert

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"

	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/routing"
)

// orderTimeout ends an order that a CA leaves hanging.
const orderTimeout = 5 * time.Minute

// A client uses certmagic to keep the account, place orders, decide when to renew and store the
// results. It makes only synchronous calls, because certmagic's background jobs cannot be waited
// for, and cannot be cancelled once they start a renewal.
type client struct {
	magic  *certmagic.Config
	cache  *certmagic.Cache
	issuer *certmagic.ACMEIssuer
	logger *slog.Logger
}

// A certificate is an issued certificate, in PEM for xDS and parsed for its dates.
type certificate struct {
	pem  *routing.Certificate
	leaf *x509.Certificate
}

func newClient(config Config) (*client, error) {
	roots, err := config.roots()
	if err != nil {
		return nil, err
	}
	c, quiet := &client{logger: config.Logger}, zap.NewNop() // certmagic need not log, because it returns the errors that matter.
	c.cache = certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) { return c.magic, nil },
		// certmagic renews any certificate that expires within five intervals, however short its
		// lifetime is.
		RenewCheckInterval: minCheckInterval,
		Logger:             quiet,
	})
	c.cache.Stop()
	c.magic = certmagic.New(c.cache, certmagic.Config{
		Storage: challengeStorage{Storage: &certmagic.FileStorage{Path: config.Dir}, xds: config.XDS},
		Issuers: []certmagic.Issuer{}, // Nil would mean Let's Encrypt.
		OCSP:    certmagic.OCSPConfig{DisableStapling: true},
		Logger:  quiet,
		// With ARI, a renewal names the certificate that it replaces. A CA refuses such an order
		// from another account, as after a change of --acme-email, and ManageSync would never retry
		// without it.
		DisableARI: true,
	})
	c.issuer = certmagic.NewACMEIssuer(c.magic, certmagic.ACMEIssuer{
		CA: config.Directory, TrustedRoots: roots, Email: config.Email, Agreed: true, Logger: quiet,
		DisableHTTPChallenge: true,
		// certmagic does not answer a challenge itself if it finds the gateway listening here.
		ListenHost: config.Bind.String(), AltTLSALPNPort: int(config.HTTPSPort),
	})
	c.magic.Issuers = append(c.magic.Issuers, c.issuer)
	return c, nil
}

// ensure returns a host's certificate. It places an order if no certificate is stored, or if the
// stored certificate is due for renewal.
func (c *client) ensure(ctx context.Context, host string) (*certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	if _, err := c.load(ctx, host); errors.Is(err, errDamaged) {
		c.logger.Warn("replacing a certificate", "host", host, "error", err)
		if err := c.magic.Storage.Delete(ctx, certmagic.StorageKeys.CertsSitePrefix(c.issuer.IssuerKey(), host)); err != nil {
			return nil, err
		}
	}
	defer c.uncache(host)
	if err := c.magic.ManageSync(ctx, []string{host}); err != nil {
		return nil, err
	}
	return c.load(ctx, host)
}

var errDamaged = errors.New("the stored files are damaged")

// load returns a host's stored certificate. It does not ask the CA.
func (c *client) load(ctx context.Context, host string) (*certificate, error) {
	defer c.uncache(host)
	stored, err := c.magic.CacheManagedCertificate(ctx, host)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	encoded, err := encode(&stored.Certificate)
	if err != nil {
		return nil, err
	}
	return &certificate{encoded, stored.Leaf}, nil
}

// uncache removes a host from certmagic's cache, because ManageSync skips a host that is cached.
func (c *client) uncache(host string) {
	c.cache.RemoveManaged([]certmagic.SubjectIssuer{{Subject: host}})
}

// clean deletes the certificates that have expired, such as those of hosts that are gone.
func (c *client) clean(ctx context.Context) error {
	return certmagic.CleanStorage(ctx, c.magic.Storage, certmagic.CleanStorageOptions{
		ExpiredCerts: true, ExpiredCertGracePeriod: cleanInterval, Logger: c.magic.Logger,
	})
}

func encode(c *tls.Certificate) (*routing.Certificate, error) {
	key, err := pki.EncodeKey(c.PrivateKey)
	return &routing.Certificate{Chain: pki.EncodeChain(c.Certificate...), Key: key}, err
}
