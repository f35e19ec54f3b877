// Package identity holds an installation's keys, and issues, checks and revokes
// what they vouch for: certificates, agent tokens and user tokens.
package identity

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/usertoken"
)

const caYears = 20

// A Store keeps keys and what is known of tokens. Package store describes the methods.
type Store interface {
	EnsureKeys(ctx context.Context, candidate store.Keys) (store.Keys, error)
	UpdateAgentTokens(ctx context.Context, agent *crds.RDEAgent, change func([]store.AgentToken) ([]store.AgentToken, error)) (revision int64, err error)
	RemoveAgentToken(ctx context.Context, hash []byte) (revision int64, err error)
	RevokeUserToken(ctx context.Context, id string, expires time.Time) (revision int64, err error)
	RaiseGeneration(ctx context.Context, user string) (revision int64, err error)
	UserTokenState(ctx context.Context, user, id string) (generation int64, revoked bool, err error)
	PruneRevocations(ctx context.Context, before time.Time) error
}

// An Authority acts with the installation's keys. Those of all replicas are
// interchangeable.
type Authority struct {
	store        Store
	ca           *x509.Certificate
	caKey        *ecdsa.PrivateKey
	signingKey   ed25519.PrivateKey
	quicResetKey []byte
	// signatures knows no revocations: those are looked up for each token.
	signatures *usertoken.Verifier
	signOuts   dailyCount
}

// Load returns the installation's Authority, and creates its keys if this is
// the first start.
func Load(ctx context.Context, s Store) (*Authority, error) {
	keys, err := newKeys()
	if err != nil {
		return nil, fmt.Errorf("generating keys: %w", err)
	}
	if keys, err = s.EnsureKeys(ctx, keys); err != nil {
		return nil, fmt.Errorf("loading the installation's keys: %w", err)
	}

	a := &Authority{store: s, quicResetKey: keys.QUICResetKey}
	if a.ca, err = x509.ParseCertificate(keys.CACertificate); err != nil {
		return nil, fmt.Errorf("the stored CA certificate is damaged: %w", err)
	}
	if a.caKey, err = parseKey[*ecdsa.PrivateKey](keys.CAKey); err != nil {
		return nil, fmt.Errorf("the stored CA key is damaged: %w", err)
	}
	if a.signingKey, err = parseKey[ed25519.PrivateKey](keys.SigningKey); err != nil {
		return nil, fmt.Errorf("the stored signing key is damaged: %w", err)
	}
	a.signatures = usertoken.NewVerifier(&gatewaypb.UserTokens{Keys: a.UserTokenKeys()})
	return a, nil
}

func newKeys() (keys store.Keys, err error) {
	caKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return keys, err
	}
	ca := caTemplate(pki.CAName)
	if keys.CACertificate, err = x509.CreateCertificate(rand.Reader, ca, ca, caKey.Public(), caKey); err != nil {
		return keys, err
	}
	if keys.CAKey, err = x509.MarshalPKCS8PrivateKey(caKey); err != nil {
		return keys, err
	}
	keys.QUICResetKey = random(32)
	keys.SigningKey, err = x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(random(ed25519.SeedSize)))
	return keys, err
}

func caTemplate(name string) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		// The suffix keeps two installations apart in one trust store.
		Subject:               pkix.Name{CommonName: name + " " + rand.Text()[:8]},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.AddDate(caYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
}

func random(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

func parseKey[K any](der []byte) (K, error) {
	parsed, err := x509.ParsePKCS8PrivateKey(der)
	key, ok := parsed.(K)
	if err == nil && !ok {
		err = fmt.Errorf("it is a %T, not a %T", parsed, key)
	}
	return key, err
}

// UserTokenKeys returns the public keys that check user tokens, by key ID.
func (a *Authority) UserTokenKeys() map[string][]byte {
	public := a.signingKey.Public().(ed25519.PublicKey)
	return map[string][]byte{usertoken.KeyID(public): public}
}

// QUICResetKey returns the secret that all gateways use for stateless resets.
func (a *Authority) QUICResetKey() []byte { return a.quicResetKey }
