package etcd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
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
	value, err = s.createOnce(ctx, keysKey, value, modified(kubernetesKey, 0))
	if errors.Is(err, store.ErrConflict) {
		return store.Keys{}, fmt.Errorf("%w: this etcd serves control planes that run with --kubernetes", store.ErrIncompatible)
	} else if err != nil {
		return store.Keys{}, err
	}
	return decode[store.Keys](&mvccpb.KeyValue{Key: []byte(keysKey), Value: value})
}

// UpdateAgentTokens implements store.Store.
func (s *Store) UpdateAgentTokens(ctx context.Context, agent *crds.RDEAgent, change func([]store.AgentToken) ([]store.AgentToken, error)) (revision int64, err error) {
	specKey, key := rdeAgentKey(agent.Namespace, agent.Name), agentTokensPrefix+string(agent.UID)
	for {
		kvs, err := s.read(ctx, specKey, key)
		if err != nil {
			return 0, err
		}
		spec, stored := kvs[0], kvs[1]
		if current, err := decode[crds.RDEAgent](spec); err != nil {
			return 0, err
		} else if spec == nil || current.UID != agent.UID {
			return 0, store.ErrNotFound
		}
		revision, err := s.replaceAgentTokens(ctx, key, stored, change, modified(specKey, spec.ModRevision))
		if !errors.Is(err, store.ErrConflict) {
			return revision, err
		}
	}
}

// RemoveAgentToken implements store.Store. It reads all tokens, as it is too rare to deserve an index.
func (s *Store) RemoveAgentToken(ctx context.Context, hash []byte) (revision int64, err error) {
	matches := func(token store.AgentToken) bool { return bytes.Equal(token.SHA256, hash) }
	for {
		kvs, _, err := s.list(ctx, agentTokensPrefix)
		if err != nil {
			return 0, err
		}
		i := slices.IndexFunc(kvs, func(kv *mvccpb.KeyValue) bool {
			tokens, _ := decode[[]store.AgentToken](kv) // Gateways get no tokens from a damaged key either.
			return slices.ContainsFunc(tokens, matches)
		})
		if i < 0 {
			return 0, store.ErrNotFound
		}
		revision, err := s.replaceAgentTokens(ctx, string(kvs[i].Key), kvs[i], func(tokens []store.AgentToken) ([]store.AgentToken, error) {
			return slices.DeleteFunc(tokens, matches), nil
		})
		if !errors.Is(err, store.ErrConflict) {
			return revision, err
		}
	}
}

func (s *Store) replaceAgentTokens(ctx context.Context, key string, stored *mvccpb.KeyValue, change func([]store.AgentToken) ([]store.AgentToken, error), conditions ...clientv3.Cmp) (int64, error) {
	tokens, err := decode[[]store.AgentToken](stored)
	if err != nil {
		return 0, err
	}
	if tokens, err = change(tokens); err != nil {
		return 0, err
	}
	value, err := json.Marshal(append([]store.AgentToken{}, tokens...))
	if err != nil {
		return 0, err
	}
	return s.write(ctx, append(conditions, modified(key, stored.GetModRevision())), clientv3.OpPut(key, string(value)))
}

// RevokeUserToken implements store.Store.
func (s *Store) RevokeUserToken(ctx context.Context, id string, expires time.Time) (revision int64, err error) {
	value, err := json.Marshal(revocation{Expires: expires.UTC()})
	if err != nil {
		return 0, err
	}
	return s.write(ctx, nil, clientv3.OpPut(revokedPrefix+id, string(value)))
}

// RaiseGeneration implements store.Store.
func (s *Store) RaiseGeneration(ctx context.Context, user string) (revision int64, err error) {
	key := generationsPrefix + user
	for {
		kvs, err := s.read(ctx, key)
		if err != nil {
			return 0, err
		}
		generation, err := decode[int64](kvs[0])
		if err != nil {
			return 0, err
		}
		revision, err := s.write(ctx, []clientv3.Cmp{modified(key, kvs[0].GetModRevision())},
			clientv3.OpPut(key, strconv.FormatInt(store.NextGeneration(generation), 10)))
		if !errors.Is(err, store.ErrConflict) {
			return revision, err
		}
	}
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
