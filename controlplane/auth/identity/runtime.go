package identity

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/tunnel"
)

var errUnchanged = errors.New("there is nothing to write")

// RuntimeToken returns the token of the agent that a runtime without Secrets runs. It stays the same
// until it is revoked, and the next call then makes another.
func (a *Authority) RuntimeToken(ctx context.Context, agent *crds.RDEAgent) (token string, revision int64, err error) {
	derive := func(salt string) string { return tunnel.TokenPrefix + hex.EncodeToString(a.Derive("agent v1 "+salt)) }
	revision, err = a.store.UpdateAgentTokens(ctx, agent, func(tokens []store.AgentToken) ([]store.AgentToken, error) {
		if i := slices.IndexFunc(tokens, func(t store.AgentToken) bool { return t.Salt != "" }); i >= 0 {
			token = derive(tokens[i].Salt)
			return nil, errUnchanged
		}
		salt := rand.Text()
		token = derive(salt)
		hash := sha256.Sum256([]byte(token))
		return append(tokens, store.AgentToken{SHA256: hash[:], Created: time.Now().UTC().Truncate(time.Second), Salt: salt}), nil
	})
	if errors.Is(err, errUnchanged) {
		return token, 0, nil
	}
	return token, revision, err
}
