package store

import (
	"bytes"
	"context"
	"time"

	"github.com/warren-rde/warren/crds"
)

// Credentials is the part of a Store that keeps keys, and what is known of tokens.
type Credentials interface {
	// EnsureKeys returns the installation's keys. They are the candidate only if
	// no process has stored any before.
	EnsureKeys(ctx context.Context, candidate Keys) (Keys, error)
	// UpdateAgentTokens replaces an RDEAgent's tokens with what change makes of
	// them. It calls change again if another writer came between, and returns
	// ErrNotFound if the RDEAgent is gone.
	UpdateAgentTokens(ctx context.Context, agent *crds.RDEAgent, change func([]AgentToken) ([]AgentToken, error)) (revision int64, err error)
	// RemoveAgentToken removes a token from whichever RDEAgent has it, or returns
	// ErrNotFound.
	RemoveAgentToken(ctx context.Context, hash []byte) (revision int64, err error)
	// RevokeUserToken records that a token is revoked, until it expires.
	RevokeUserToken(ctx context.Context, id string, expires time.Time) (revision int64, err error)
	// RaiseGeneration outdates all of a user's tokens.
	RaiseGeneration(ctx context.Context, user string) (revision int64, err error)
	// UserTokenState returns a user's generation and whether a token is revoked.
	// It reads no cache, so it sees what any replica has written.
	UserTokenState(ctx context.Context, user, id string) (generation int64, revoked bool, err error)
	// PruneRevocations forgets the revoked tokens that expired before a time.
	PruneRevocations(ctx context.Context, before time.Time) error
}

// Keys are an installation's secrets.
type Keys struct {
	// CACertificate is DER; CAKey and SigningKey are PKCS #8 DER.
	CACertificate []byte `json:"caCertificate"`
	CAKey         []byte `json:"caKey"`
	SigningKey    []byte `json:"signingKey"`
	QUICResetKey  []byte `json:"quicResetKey"`
}

// An AgentToken is what is kept of a token.
type AgentToken struct {
	SHA256  []byte    `json:"sha256"`
	Created time.Time `json:"created"`
	// Salt is set on the token that a runtime gives its agent. With the installation's keys, it yields that token.
	Salt string `json:"salt,omitempty"`
}

// HasHash returns a function that reports whether a token has a hash.
func HasHash(hash []byte) func(AgentToken) bool {
	return func(token AgentToken) bool { return bytes.Equal(token.SHA256, hash) }
}

// NextGeneration returns a higher generation of tokens. It follows the clock, so that after
// a restore it also outdates the tokens of generations that the backup had not reached.
func NextGeneration(current int64) int64 { return max(current+1, time.Now().UnixMilli()) }
