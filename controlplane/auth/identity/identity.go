// Package identity holds an installation's keys, and uses them to issue, verify and revoke
// certificates, agent tokens and user tokens.
package identity

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/usertoken"
)

// An Authority signs and verifies with the installation's keys, which all replicas share.
type Authority struct {
	store        store.Credentials
	ca           issuer
	signingKey   ed25519.PrivateKey
	quicResetKey []byte
	// signatures checks only signatures and expiry. Revocations are read from the store each time.
	signatures *usertoken.Verifier
	signOuts   dailyCounter
}

// Load returns the installation's Authority, and creates its keys if this is
// the first start.
func Load(ctx context.Context, s store.Credentials) (*Authority, error) {
	keys, err := newKeys()
	if err != nil {
		return nil, fmt.Errorf("generating keys: %w", err)
	}
	if keys, err = s.EnsureKeys(ctx, keys); err != nil {
		return nil, fmt.Errorf("loading the installation's keys: %w", err)
	}

	a := &Authority{store: s, quicResetKey: keys.QUICResetKey}
	if a.ca.certificate, err = x509.ParseCertificate(keys.CACertificate); err != nil {
		return nil, fmt.Errorf("the stored CA certificate is damaged: %w", err)
	}
	if a.ca.key, err = parseKey[*ecdsa.PrivateKey](keys.CAKey); err != nil {
		return nil, fmt.Errorf("the stored CA key is damaged: %w", err)
	}
	if a.signingKey, err = parseKey[ed25519.PrivateKey](keys.SigningKey); err != nil {
		return nil, fmt.Errorf("the stored signing key is damaged: %w", err)
	}
	a.signatures = usertoken.NewVerifier(&gatewaypb.UserTokens{Keys: a.UserTokenKeys()})
	return a, nil
}

func newKeys() (store.Keys, error) {
	ca, err := newIssuer(pki.CAName)
	if err != nil {
		return store.Keys{}, err
	}
	caKey, errCA := x509.MarshalPKCS8PrivateKey(ca.key)
	signingKey, errSigning := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(randomBytes(ed25519.SeedSize)))
	keys := store.Keys{CACertificate: ca.certificate.Raw, CAKey: caKey, SigningKey: signingKey, QUICResetKey: randomBytes(32)}
	return keys, errors.Join(errCA, errSigning)
}

func randomBytes(n int) []byte {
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
