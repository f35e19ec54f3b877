package kube

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/usertoken"
)

// The keys within the Secrets.
const (
	formatKey      = "format"
	keysKey        = "keys.json"
	revocationsKey = "revocations.json"
	tokensKey      = "tokens.json"
)

// maxRevoked leaves room for users' generations in a Secret of 1 MiB.
const maxRevoked = 10000

type revocations struct {
	// Tokens has the expiry of revoked user tokens, by ID.
	Tokens map[string]time.Time `json:"tokens,omitempty"`
	// Generations has the lowest valid generation of tokens, by user or for usertoken.Everyone.
	Generations map[string]int64 `json:"generations,omitempty"`
}

func (r revocations) generation(user string) int64 {
	return max(r.Generations[user], r.Generations[usertoken.Everyone])
}

// EnsureKeys implements store.Store. It refuses a newer format.
func (s *Store) EnsureKeys(ctx context.Context, candidate store.Keys) (store.Keys, error) {
	secret, err := s.edit(ctx, keysSecret, func(secret *corev1.Secret) error {
		if secret.ResourceVersion != "" {
			return nil
		}
		secret.Data = SecretData{formatKey: store.Format()}
		return encode(secret, keysKey, candidate)
	})
	if err != nil {
		return store.Keys{}, err
	}
	if err := s.mirror.checkKeys(secret); err != nil {
		return store.Keys{}, err
	}
	return decode[store.Keys](secret, keysKey)
}

// editRevocations makes the Secret if it is absent or empty. Nothing then says which tokens
// were revoked, so it revokes all that exist. A new installation has none to lose.
func (s *Store) editRevocations(ctx context.Context, change func(revocations) error) (r revocations, _ error) {
	secret, err := s.edit(ctx, revocationsSecret, func(secret *corev1.Secret) error {
		stored, err := decode[revocations](secret, revocationsKey)
		if err != nil {
			return err
		}
		r = revocations{Tokens: map[string]time.Time{}, Generations: map[string]int64{}}
		maps.Copy(r.Tokens, stored.Tokens)
		maps.Copy(r.Generations, stored.Generations)
		if secret.Data[revocationsKey] == nil {
			r.Generations[usertoken.Everyone] = store.NextGeneration(0)
		}
		if err := change(r); err != nil {
			return err
		}
		return encode(secret, revocationsKey, r)
	})
	if err == nil && s.mirror.following.Load() {
		s.mirror.awaitSecret(ctx, secret)
	}
	return r, err
}

// RevokeUserToken implements store.Store.
func (s *Store) RevokeUserToken(ctx context.Context, id string, expires time.Time) (revision int64, err error) {
	_, err = s.editRevocations(ctx, func(r revocations) error {
		r.Tokens[id] = expires.UTC()
		if len(r.Tokens) > maxRevoked {
			return &store.Refusal{Message: fmt.Sprintf("%d user tokens are revoked and have not expired, which is the limit; revoke all of this user's instead", maxRevoked)}
		}
		return nil
	})
	return 0, err
}

// RaiseGeneration implements store.Store.
func (s *Store) RaiseGeneration(ctx context.Context, user string) (revision int64, err error) {
	_, err = s.editRevocations(ctx, func(r revocations) error {
		r.Generations[user] = store.NextGeneration(r.generation(user))
		return nil
	})
	return 0, err
}

// UserTokenState implements store.Store. It asks the API server, so it sees what
// any replica has written.
func (s *Store) UserTokenState(ctx context.Context, user, id string) (generation int64, revoked bool, err error) {
	secret, err := s.secret(ctx, revocationsSecret)
	if err != nil {
		return 0, false, err
	}
	r, err := decode[revocations](secret, revocationsKey)
	if secret.Data[revocationsKey] == nil {
		r, err = s.editRevocations(ctx, func(revocations) error { return nil })
	}
	_, revoked = r.Tokens[id]
	return r.generation(user), revoked, err
}

// PruneRevocations implements store.Store.
func (s *Store) PruneRevocations(ctx context.Context, before time.Time) error {
	_, err := s.editRevocations(ctx, func(r revocations) error {
		maps.DeleteFunc(r.Tokens, func(_ string, expires time.Time) bool { return expires.Before(before) })
		return nil
	})
	return err
}
