package identity

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/internal/usertoken"
)

const (
	maxAgentTokens = 100
	// pruneMargin is how long a revocation is kept after its token expires. A gateway whose clock
	// is behind would still accept the token.
	pruneMargin = 24 * time.Hour
)

// These errors are caused by a user's request.
var (
	ErrTooManyTokens = fmt.Errorf("an RDEAgent can have at most %d agent tokens; revoke some first", maxAgentTokens)
	ErrUnknownToken  = errors.New("this is not a token of this installation, or it has been revoked already")
)

// NewAgentToken returns a random agent token, and stores nothing.
func NewAgentToken() string { return tunnel.TokenPrefix + hex.EncodeToString(randomBytes(32)) }

// IssueAgentToken adds a token to an RDEAgent. Only its hash is kept. It fails
// with ErrTooManyTokens, or store.ErrNotFound if the RDEAgent is gone.
func (a *Authority) IssueAgentToken(ctx context.Context, agent *crds.RDEAgent) (token string, revision int64, err error) {
	token = NewAgentToken()
	hash := sha256.Sum256([]byte(token))
	revision, err = a.store.UpdateAgentTokens(ctx, agent, func(tokens []store.AgentToken) ([]store.AgentToken, error) {
		if len(tokens) >= maxAgentTokens {
			return nil, ErrTooManyTokens
		}
		return append(tokens, store.AgentToken{SHA256: hash[:], Created: time.Now().UTC().Truncate(time.Second)}), nil
	})
	if err != nil {
		return "", 0, err
	}
	return token, revision, nil
}

// RevokeAgentTokens revokes all of an RDEAgent's tokens.
func (a *Authority) RevokeAgentTokens(ctx context.Context, agent *crds.RDEAgent) (revision int64, err error) {
	return a.store.UpdateAgentTokens(ctx, agent, func([]store.AgentToken) ([]store.AgentToken, error) { return nil, nil })
}

// IssueUserToken signs a token for a user. Nothing is stored, so gateways
// accept it at once.
func (a *Authority) IssueUserToken(ctx context.Context, user string, admin bool, lifetime time.Duration) (string, *usertoken.Claims, error) {
	claims, err := a.NewClaims(ctx, user, lifetime)
	if err != nil {
		return "", nil, err
	}
	claims.Admin = admin
	token, err := a.Sign(claims)
	return token, &claims, err
}

// NewClaims returns the claims for a new token, with the user's current generation.
func (a *Authority) NewClaims(ctx context.Context, user string, lifetime time.Duration) (claims usertoken.Claims, err error) {
	claims = usertoken.Claims{ID: rand.Text(), User: user, Expires: time.Now().Add(lifetime).Truncate(time.Second)}
	claims.Generation, _, err = a.store.UserTokenState(ctx, user, claims.ID)
	return claims, err
}

// Sign makes a user token.
func (a *Authority) Sign(claims usertoken.Claims) (string, error) {
	return usertoken.Sign(a.signingKey, claims)
}

// VerifyUserToken returns a valid token's claims, which the caller must not change. It sees a
// revocation made through any replica. It returns one of usertoken's errors for a bad token, and
// the store's error if revocations cannot be read. With ErrExpired and ErrRevoked it returns the
// claims too.
func (a *Authority) VerifyUserToken(ctx context.Context, token string) (*usertoken.Claims, error) {
	claims, err := a.signatures.Verify(token)
	if err == nil {
		err = a.CheckRevoked(ctx, claims)
	}
	if err != nil && !errors.Is(err, usertoken.ErrExpired) && !errors.Is(err, usertoken.ErrRevoked) {
		return nil, err
	}
	return claims, err
}

// CheckRevoked returns usertoken.ErrRevoked if the token or one of its parents has been revoked.
func (a *Authority) CheckRevoked(ctx context.Context, claims *usertoken.Claims) error {
	for _, id := range append([]string{claims.ID}, claims.Parents...) {
		generation, revoked, err := a.store.UserTokenState(ctx, claims.User, id)
		if err != nil {
			return err
		}
		if revoked || claims.Generation < generation {
			return usertoken.ErrRevoked
		}
	}
	return nil
}

// RevokeUserTokens revokes every token that a user has now.
func (a *Authority) RevokeUserTokens(ctx context.Context, user string) (revision int64, err error) {
	return a.store.RaiseGeneration(ctx, user)
}

// RevokeToken revokes one user token or agent token, or fails with ErrUnknownToken.
func (a *Authority) RevokeToken(ctx context.Context, token string) (revision int64, err error) {
	token = strings.TrimSpace(token)
	// An expired token is revoked too: it may have opened a connection that lasts.
	if claims, _ := a.signatures.Verify(token); claims != nil {
		return a.store.RevokeUserToken(ctx, claims.ID, revokedUntil(claims))
	}
	// An agent's token from an authSecret may have any form.
	hash := sha256.Sum256([]byte(token))
	if revision, err = a.store.RemoveAgentToken(ctx, hash[:]); errors.Is(err, store.ErrNotFound) {
		err = ErrUnknownToken
	}
	return revision, err
}

// revokedUntil returns the expiry time to store with a revocation. It is never in the past, so
// gateways have the whole of pruneMargin to close an expired token's connections.
func revokedUntil(claims *usertoken.Claims) time.Time {
	if now := time.Now().Truncate(time.Second); claims.Expires.Before(now) {
		return now
	}
	return claims.Expires
}

// PruneRevocations forgets the revoked user tokens that have expired anyway.
func (a *Authority) PruneRevocations(ctx context.Context) error {
	return a.store.PruneRevocations(ctx, time.Now().Add(-pruneMargin))
}
