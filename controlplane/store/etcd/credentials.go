package etcd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
)

type revocation struct {
	Expires time.Time `json:"expires"`
}

// EnsureKeys implements store.Store.
func (s *Store) EnsureKeys(ctx context.Context, candidate store.Keys) (store.Keys, error) {
	value, err := json.Marshal(candidate)
	if err != nil {
		return store.Keys{}, err
	}
	kv, err := s.createOnce(ctx, keysKey, value, modified(kubernetesKey, 0))
	if errors.Is(err, store.ErrConflict) {
		return store.Keys{}, fmt.Errorf("%w: this etcd serves control planes that run with --kubernetes", store.ErrIncompatible)
	} else if err != nil {
		return store.Keys{}, err
	}
	return decode[store.Keys](kv)
}

// UpdateAgentTokens implements store.Store.
func (s *Store) UpdateAgentTokens(ctx context.Context, agent *crds.RDEAgent, change func([]store.AgentToken) ([]store.AgentToken, error)) (revision int64, err error) {
	specKey := rdeAgentKey(agent.Namespace, agent.Name)
	spec, err := s.get(ctx, specKey)
	if err != nil {
		return 0, err
	}
	if current, err := decode[crds.RDEAgent](spec); err != nil {
		return 0, err
	} else if spec == nil || current.UID != agent.UID {
		return 0, store.ErrNotFound
	}
	revision, err = update(ctx, s.conn, agentTokensPrefix+string(agent.UID), func(tokens []store.AgentToken) ([]store.AgentToken, error) {
		tokens, err := change(tokens)
		return append([]store.AgentToken{}, tokens...), err // No tokens are stored as [], not as null.
	}, created(specKey, spec.CreateRevision))
	if errors.Is(err, store.ErrConflict) {
		return 0, store.ErrNotFound
	}
	return revision, err
}

// RemoveAgentToken implements store.Store. It reads all tokens, as it is too rare to deserve an index.
func (s *Store) RemoveAgentToken(ctx context.Context, hash []byte) (revision int64, err error) {
	kvs, _, err := s.list(ctx, agentTokensPrefix)
	if err != nil {
		return 0, err
	}
	remove := func(tokens []store.AgentToken) ([]store.AgentToken, error) {
		if !slices.ContainsFunc(tokens, store.HasHash(hash)) {
			return nil, store.ErrNotFound
		}
		return slices.DeleteFunc(tokens, store.HasHash(hash)), nil
	}
	for _, kv := range kvs {
		tokens, _ := decode[[]store.AgentToken](kv) // Gateways get no tokens from a damaged key either.
		if slices.ContainsFunc(tokens, store.HasHash(hash)) {
			return update(ctx, s.conn, string(kv.Key), remove)
		}
	}
	return 0, store.ErrNotFound
}

// RevokeUserToken implements store.Store.
func (s *Store) RevokeUserToken(ctx context.Context, id string, expires time.Time) (revision int64, err error) {
	return s.putJSON(ctx, revokedPrefix+id, revocation{Expires: expires.UTC()})
}

// RaiseGeneration implements store.Store.
func (s *Store) RaiseGeneration(ctx context.Context, user string) (revision int64, err error) {
	return update(ctx, s.conn, generationsPrefix+user, func(current int64) (int64, error) { return store.NextGeneration(current), nil })
}

// UserTokenState implements store.Store.
func (s *Store) UserTokenState(ctx context.Context, user, id string) (generation int64, revoked bool, err error) {
	kvs, err := s.read(ctx, generationsPrefix+user, revokedPrefix+id)
	if err != nil {
		return 0, false, err
	}
	generation, err = decode[int64](kvs[0])
	return generation, kvs[1] != nil, err
}

// PruneRevocations implements store.Store.
func (s *Store) PruneRevocations(ctx context.Context, before time.Time) error {
	kvs, _, err := s.list(ctx, revokedPrefix)
	if err != nil {
		return err
	}
	var deletes []clientv3.Op
	for _, kv := range kvs {
		if r, err := decode[revocation](kv); err == nil && r.Expires.Before(before) {
			deletes = append(deletes, clientv3.OpDelete(string(kv.Key)))
		}
	}
	return s.writeAll(ctx, nil, deletes)
}
