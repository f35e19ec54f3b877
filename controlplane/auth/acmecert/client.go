package acmecert

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"

	"github.com/warren-rde/warren/internal/routing"
)

// orderTimeout ends an order that a CA leaves hanging.
const orderTimeout = 5 * time.Minute

// A client has certmagic keep the account, place orders, decide when to renew and
// store the results. It uses only calls that return when they are done: certmagic's
// background jobs can be neither waited for nor, once they renew, called off.
type client struct {
	magic  *certmagic.Config
	cache  *certmagic.Cache
	issuer *certmagic.ACMEIssuer
	logger *slog.Logger
}

// A certificate is one that the CA has issued.
type certificate struct {
	pem  *routing.Certificate
	leaf *x509.Certificate
}

func newClient(config Config) (*client, error) {
	roots, err := config.roots()
	if err != nil {
		return nil, err
	}
	c, quiet := &client{logger: config.Logger}, zap.NewNop() // The errors that matter are returned.
	c.cache = certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) { return c.magic, nil },
		// Whatever expires within five of these is due, however short its lifetime is.
		RenewCheckInterval: minCheckInterval,
		Logger:             quiet,
	})
	c.cache.Stop()
	c.magic = certmagic.New(c.cache, certmagic.Config{
		Storage: challenges{Storage: &certmagic.FileStorage{Path: config.Dir}, xds: config.XDS},
		Issuers: []certmagic.Issuer{}, // Nil would mean Let's Encrypt.
		OCSP:    certmagic.OCSPConfig{DisableStapling: true},
		Logger:  quiet,
		// With ARI, a renewal names the certificate that it replaces. A CA refuses that from
		// another account, as after a change of --acme-email, and ManageSync would never drop it.
		DisableARI: true,
	})
	c.issuer = certmagic.NewACMEIssuer(c.magic, certmagic.ACMEIssuer{
		CA: config.Directory, TrustedRoots: roots, Email: config.Email, Agreed: true, Logger: quiet,
		DisableHTTPChallenge: true,
		// certmagic leaves a challenge to whoever it finds listening here.
		ListenHost: config.Bind.String(), AltTLSALPNPort: int(config.HTTPSPort),
	})
	c.magic.Issuers = append(c.magic.Issuers, c.issuer)
	return c, nil
}

// ensure returns a host's certificate, for which it asks the CA if none is stored or
// that one is due for renewal.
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
	if _, unread := errors.AsType[*fs.PathError](err); unread {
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

// uncache matters because ManageSync does nothing for a host that is cached.
func (c *client) uncache(host string) {
	c.cache.RemoveManaged([]certmagic.SubjectIssuer{{Subject: host}})
}

// clean deletes the certificates that have expired, such as those of hosts that are gone.
func (c *client) clean(ctx context.Context) error {
	return certmagic.CleanStorage(ctx, c.magic.Storage, certmagic.CleanStorageOptions{
		ExpiredCerts: true, ExpiredCertGracePeriod: cleanInterval, Logger: c.magic.Logger,
	})
}

func encode(c *tls.Certificate) (encoded *routing.Certificate, err error) {
	encoded = new(routing.Certificate)
	for _, der := range c.Certificate {
		encoded.Chain = append(encoded.Chain, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	encoded.Key, err = certmagic.PEMEncodePrivateKey(c.PrivateKey)
	return encoded, err
}
