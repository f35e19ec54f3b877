package kube

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
)

// maxRemembered is how many revoked tokens are remembered for one RDEAgent.
const maxRemembered = 200

// ErrTokenRevoked means that the token in an RDEAgent's Secret has been revoked.
var ErrTokenRevoked = errors.New("the token has been revoked")

// A tokenRecord has the hashes of one RDEAgent's tokens. It is kept in the
// installation's namespace, so that only the leader ever reads users' Secrets.
type tokenRecord struct {
	// Valid is what gateways accept.
	Valid []store.AgentToken `json:"valid,omitempty"`
	// Admitted is the last token that was taken from the RDEAgent's Secret.
	Admitted []byte `json:"admitted,omitempty"`
	// Issued says that Admitted came from the API, and is valid without the Secret.
	Issued bool `json:"issued,omitempty"`
	// Revoked has revoked tokens, oldest first, so that a rollback of the Secret cannot bring one back.
	Revoked [][]byte `json:"revoked,omitempty"`
}

func (r tokenRecord) isValid(hash []byte) bool {
	return slices.ContainsFunc(r.Valid, store.HasHash(hash))
}

func (r tokenRecord) isRevoked(hash []byte) bool {
	return slices.ContainsFunc(r.Revoked, func(revoked []byte) bool { return bytes.Equal(revoked, hash) })
}

// admit returns the record after the token in the RDEAgent's Secret has changed to one with
// this hash. A nil hash means that there is no Secret.
func (r tokenRecord) admit(hash []byte, now time.Time) (tokenRecord, error) {
	switch {
	case r.isRevoked(hash):
		return r, ErrTokenRevoked
	case bytes.Equal(hash, r.Admitted) && r.isValid(hash):
		return r, nil
	case !r.Issued:
		r.Valid = slices.DeleteFunc(slices.Clone(r.Valid), store.HasHash(r.Admitted))
	}
	if hash == nil {
		return r, nil // Admitted stays, so that it can be revoked while the Secret is absent.
	}
	r.Admitted, r.Issued = hash, r.isValid(hash)
	if !r.Issued {
		r.Valid = append(slices.Clone(r.Valid), store.AgentToken{SHA256: hash, Created: now.UTC().Truncate(time.Second)})
	}
	return r, nil
}

// revoke returns the record without a token, for good.
func (r tokenRecord) revoke(hash []byte) tokenRecord {
	r.Valid = slices.DeleteFunc(slices.Clone(r.Valid), store.HasHash(hash))
	if hash != nil && !r.isRevoked(hash) {
		r.Revoked = append(slices.Clone(r.Revoked[max(0, len(r.Revoked)+1-maxRemembered):]), hash)
	}
	return r
}

// editTokens changes the record of the RDEAgent with a UID. key is its
// namespace/name, or empty if the record exists.
func (s *Store) editTokens(ctx context.Context, uid types.UID, key string, change func(tokenRecord) (tokenRecord, error)) error {
	secret, err := s.edit(ctx, tokensSecret+string(uid), func(secret *corev1.Secret) error {
		record, err := decode[tokenRecord](secret, tokensKey)
		if err != nil {
			return err
		}
		if record, err = change(record); err != nil {
			return err
		}
		if key != "" {
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, TokensOfAnnotation, key)
		}
		return encode(secret, tokensKey, record)
	})
	if err == nil {
		s.mirror.awaitSecret(ctx, secret)
	}
	return err
}

// AdmitToken makes token the one from the RDEAgent's Secret that gateways accept,
// in place of any before it; "" admits none. It makes no request if that is so
// already, and fails with ErrTokenRevoked.
func (s *Store) AdmitToken(ctx context.Context, agent *crds.RDEAgent, token string) error {
	var hash []byte
	if token != "" {
		hash = new(sha256.Sum256([]byte(token)))[:]
	}
	admit := func(record tokenRecord) (tokenRecord, error) { return record.admit(hash, time.Now()) }
	known := s.mirror.tokens(agent.UID)
	if next, err := admit(known); err != nil || sameRecord(next, known) {
		return err
	}
	return s.editTokens(ctx, agent.UID, keyOf(agent), admit)
}

// sameRecord compares only what admit can change.
func sameRecord(a, b tokenRecord) bool {
	return len(a.Valid) == len(b.Valid) && bytes.Equal(a.Admitted, b.Admitted)
}

// UpdateAgentTokens implements store.Store.
func (s *Store) UpdateAgentTokens(ctx context.Context, agent *crds.RDEAgent, change func([]store.AgentToken) ([]store.AgentToken, error)) (revision int64, err error) {
	if current, err := s.get(ctx, agent.Namespace, agent.Name); err != nil {
		return 0, err
	} else if current.GetUID() != agent.UID {
		return 0, store.ErrNotFound
	}
	return 0, s.editTokens(ctx, agent.UID, keyOf(agent), func(record tokenRecord) (tokenRecord, error) {
		valid, err := change(slices.Clone(record.Valid))
		for _, token := range record.Valid {
			if !slices.ContainsFunc(valid, store.HasHash(token.SHA256)) {
				record = record.revoke(token.SHA256)
			}
		}
		record.Valid = valid
		if len(valid) == 0 {
			record = record.revoke(record.Admitted) // Its Secret may be absent at present.
		}
		return record, err
	})
}

// RemoveAgentToken implements store.Store. Several RDEAgents may have the token,
// if they share a Secret.
func (s *Store) RemoveAgentToken(ctx context.Context, hash []byte) (revision int64, err error) {
	secrets, err := s.secrets.List(ctx, metav1.ListOptions{LabelSelector: s.installation.selector()})
	if err != nil {
		return 0, Translate(err)
	}
	result := store.ErrNotFound
	for _, secret := range secrets.Items {
		uid, isRecord := s.installation.tokensOf(&secret)
		record, _ := decode[tokenRecord](&secret, tokensKey) // Gateways get no tokens from a damaged one either.
		if !isRecord || record.isRevoked(hash) || !record.isValid(hash) && !bytes.Equal(record.Admitted, hash) {
			continue
		}
		result = s.editTokens(ctx, uid, "", func(record tokenRecord) (tokenRecord, error) { return record.revoke(hash), nil })
		if result != nil {
			break
		}
	}
	return 0, result
}

// tokensOf returns the UID of the RDEAgent whose record a Secret is.
func (in Installation) tokensOf(secret *corev1.Secret) (types.UID, bool) {
	uid, ok := strings.CutPrefix(secret.Name, in.secretName(tokensSecret))
	return types.UID(uid), ok
}

// PruneTokens deletes the records of RDEAgents that are gone. Kubernetes cannot,
// because an owner must be in the same namespace.
func (s *Store) PruneTokens(ctx context.Context) error {
	var errs []error
	for _, secret := range s.mirror.orphans() {
		uid, _ := s.installation.tokensOf(secret)
		namespace, name, named := strings.Cut(secret.Annotations[TokensOfAnnotation], "/")
		if !named || !s.installation.Watches(namespace) {
			continue
		}
		// The mirror may not have seen a new RDEAgent yet.
		if current, err := s.get(ctx, namespace, name); err != nil && !errors.Is(err, store.ErrNotFound) {
			errs = append(errs, err)
		} else if err != nil || current.GetUID() != uid {
			if err := s.secrets.Delete(ctx, secret.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
				errs = append(errs, Translate(err))
			}
		}
	}
	return errors.Join(errs...)
}
