package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/crds"
)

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
}

type revocation struct {
	Expires time.Time `json:"expires"`
}

// EnsureKeys returns the installation's keys. They are the candidate only if
// no process has stored any before.
func (s *Store) EnsureKeys(ctx context.Context, candidate Keys) (Keys, error) {
	value, err := json.Marshal(candidate)
	if err != nil {
		return Keys{}, err
	}
	if value, err = s.claim(ctx, keysKey, value, kubernetesKey); err != nil {
		return Keys{}, err
	}
	return decode[Keys](&mvccpb.KeyValue{Key: []byte(keysKey), Value: value})
}

// UpdateAgentTokens replaces an RDEAgent's tokens with what change makes of
// them. It calls change again if another writer came between, and returns
// ErrNotFound if the RDEAgent is gone.
func (s *Store) UpdateAgentTokens(ctx context.Context, agent *crds.RDEAgent, change func([]AgentToken) ([]AgentToken, error)) (revision int64, err error) {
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
			return 0, ErrNotFound
		}
		revision, err := s.replaceAgentTokens(ctx, key, stored, change, modified(specKey, spec.ModRevision))
		if !errors.Is(err, ErrConflict) {
			return revision, err
		}
	}
}

// RemoveAgentToken removes a token from whichever RDEAgent has it, or returns
// ErrNotFound. It reads all tokens: this is too rare to deserve an index.
func (s *Store) RemoveAgentToken(ctx context.Context, hash []byte) (revision int64, err error) {
	matches := func(token AgentToken) bool { return bytes.Equal(token.SHA256, hash) }
	for {
		kvs, _, err := s.list(ctx, agentTokensPrefix)
		if err != nil {
			return 0, err
		}
		i := slices.IndexFunc(kvs, func(kv *mvccpb.KeyValue) bool {
			tokens, _ := decode[[]AgentToken](kv) // Gateways get no tokens from a damaged key either.
			return slices.ContainsFunc(tokens, matches)
		})
		if i < 0 {
			return 0, ErrNotFound
		}
		revision, err := s.replaceAgentTokens(ctx, string(kvs[i].Key), kvs[i], func(tokens []AgentToken) ([]AgentToken, error) {
			return slices.DeleteFunc(tokens, matches), nil
		})
		if !errors.Is(err, ErrConflict) {
			return revision, err
		}
	}
}

func (s *Store) replaceAgentTokens(ctx context.Context, key string, stored *mvccpb.KeyValue, change func([]AgentToken) ([]AgentToken, error), conditions ...clientv3.Cmp) (int64, error) {
	tokens, err := decode[[]AgentToken](stored)
	if err != nil {
		return 0, err
	}
	if tokens, err = change(tokens); err != nil {
		return 0, err
	}
	value, err := json.Marshal(append([]AgentToken{}, tokens...))
	if err != nil {
		return 0, err
	}
	txn, err := s.commit(ctx, append(conditions, modified(key, stored.GetModRevision())), clientv3.OpPut(key, string(value)))
	if err != nil {
		return 0, err
	}
	return txn.Header.Revision, nil
}

// RevokeUserToken records that a token is revoked, until it expires.
func (s *Store) RevokeUserToken(ctx context.Context, id string, expires time.Time) (revision int64, err error) {
	value, err := json.Marshal(revocation{Expires: expires.UTC()})
	if err != nil {
		return 0, err
	}
	txn, err := s.commit(ctx, nil, clientv3.OpPut(revokedPrefix+id, string(value)))
	if err != nil {
		return 0, err
	}
	return txn.Header.Revision, nil
}

// NextGeneration follows the clock, so that after a restore it also outdates the
// tokens of generations that the backup had not reached.
func NextGeneration(present int64) int64 { return max(present+1, time.Now().UnixMilli()) }

// RaiseGeneration outdates all of a user's tokens.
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
		txn, err := s.commit(ctx, []clientv3.Cmp{modified(key, kvs[0].GetModRevision())},
			clientv3.OpPut(key, strconv.FormatInt(NextGeneration(generation), 10)))
		if err == nil {
			return txn.Header.Revision, nil
		} else if !errors.Is(err, ErrConflict) {
			return 0, err
		}
	}
}

// UserTokenState returns a user's generation and whether a token is revoked.
// It reads etcd, so it sees what any replica has written.
func (s *Store) UserTokenState(ctx context.Context, user, id string) (generation int64, revoked bool, err error) {
	kvs, err := s.read(ctx, generationsPrefix+user, revokedPrefix+id)
	if err != nil {
		return 0, false, err
	}
	generation, err = decode[int64](kvs[0])
	return generation, kvs[1] != nil, err
}

// PruneRevocations forgets the revoked tokens that expired before a time.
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
	for chunk := range slices.Chunk(deletes, maxOps) {
		if _, err := s.commit(ctx, nil, chunk...); err != nil {
			return err
		}
	}
	return nil
}
