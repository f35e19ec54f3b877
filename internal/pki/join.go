package pki

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
)

// JoinServerName is the TLS server name with which a gateway asks the control
// plane for the handshake of JoinConfig.
const JoinServerName = "join.warren.invalid"

// minTokenLength is high because anyone who reaches the control plane's port learns the derived
// public key, and can test guesses against it offline.
const minTokenLength = 32

var tokenHints = map[string]string{
	"join":     "make one with: openssl rand -hex 32",
	"provider": "get it with: warren token provider NAMESPACE",
}

// JoinConfig returns a mutual TLS configuration, for a client or a server, in
// which both ends prove that they know the join token: each derives the same
// key pair from it and accepts no other. The token itself is never sent.
func JoinConfig(token string) (*tls.Config, error) { return TokenConfig(token, "join") }

// TokenConfig is like JoinConfig, for any kind of token. The same token gives a different key for
// each kind.
func TokenConfig(token, kind string) (*tls.Config, error) {
	token = strings.TrimSpace(token)
	if len(token) < minTokenLength {
		return nil, fmt.Errorf("the %s token has %d characters and needs at least %d random ones; %s", kind, len(token), minTokenLength, tokenHints[kind])
	}
	seed, err := hkdf.Key(sha256.New, []byte(token), nil, "warren "+kind+" v1", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	public := key.Public().(ed25519.PublicKey)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, key)
	if err != nil {
		return nil, err
	}

	cert := &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	config := mutual(func() *tls.Certificate { return cert }, func(state tls.ConnectionState) error {
		if !public.Equal(state.PeerCertificates[0].PublicKey) {
			return fmt.Errorf("this and the other end have different %s tokens", kind)
		}
		return nil
	})
	config.ServerName = JoinServerName
	return config, nil
}
