package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/notify"
)

// deliveryTimeout is the most that a write waits to be mirrored.
const deliveryTimeout = 2 * time.Second

// A mirror turns what the watches see into changes, and passes those on in
// batches.
type mirror struct {
	informers    []informer
	installation Installation
	logger       *slog.Logger
	following    atomic.Bool

	mu      notify.Mutex
	agents  map[string]*unstructured.Unstructured // by namespace/name
	secrets map[string]*corev1.Secret             // by name
	// revisions has the highest revision of an RDEAgent that each watch has seen, by scope.
	revisions map[string]int64
	// keys are those that this process works with.
	keys    []byte
	pending []store.Change
	fatal   error
	// queued counts the additions to pending, and delivered those that the subscriber has.
	queued, delivered int
}

func keyOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

// revisionOf returns a resource version as a number. Those of one kind of object
// rise with each write.
func revisionOf(object metav1.Object) int64 {
	revision, _ := strconv.ParseInt(object.GetResourceVersion(), 10, 64)
	return revision
}

// follow delivers all that is stored, in one call, and then each change. It waits
// out an API server that is away, and returns nil when ctx ends. Its error is
// store.ErrIncompatible. It may be called only once.
func (m *mirror) follow(ctx context.Context, deliver func([]store.Change)) error {
	m.following.Store(true)
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	if !m.start(ctx, &running) {
		return nil
	}
	for m.mu.Await(ctx, func() bool { return m.queued > m.delivered }) == nil && ctx.Err() == nil {
		m.mu.Lock()
		changes, queued, fatal := m.pending, m.queued, m.fatal
		m.pending = nil
		m.mu.Unlock()
		if fatal != nil {
			return fatal
		}
		deliver(changes)

		m.mu.Lock()
		m.delivered = queued
		m.mu.Broadcast()
		m.mu.Unlock()
	}
	return nil
}

// queue adds changes to the next delivery. The caller holds mu.
func (m *mirror) queue(changes []store.Change) {
	m.pending = append(m.pending, changes...)
	m.queued++
	m.mu.Broadcast()
}

func (m *mirror) setAgent(object *unstructured.Unstructured, gone bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key, scope := keyOf(object), m.scopeOf(object)
	m.revisions[scope] = max(m.revisions[scope], revisionOf(object))
	if gone {
		object = nil
	}
	m.queue(agentChanges(key, m.agents[key], object))
	m.agents[key] = object
	if object == nil {
		delete(m.agents, key)
	}
}

func (m *mirror) setSecret(secret *corev1.Secret, gone bool) {
	name := secret.Name
	if gone {
		secret = nil
	}
	if name == m.installation.secretName(keysSecret) {
		err := m.checkKeys(secret)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.fatal = errors.Join(m.fatal, err)
		m.queue(nil)
		return
	}
	if name == m.installation.secretName(revocationsSecret) && (gone || secret.Data[revocationsKey] == nil) {
		m.logger.Error("the Secret with the revocations is gone, so all user tokens and logins end", "secret", name)
		return // Those that are known stand until it has been made again.
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	changes, err := m.installation.secretChanges(name, m.secrets[name], secret)
	if err != nil {
		m.logger.Error("ignoring a damaged Secret", "error", err)
		return
	}
	m.queue(changes)
	m.secrets[name] = secret
	if secret == nil {
		delete(m.secrets, name)
	}
}

// checkKeys fails unless the Secret has a known format, and the same keys as at
// the first call.
func (m *mirror) checkKeys(secret *corev1.Secret) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	name := m.installation.secretName(keysSecret)
	if secret == nil || m.keys != nil && !bytes.Equal(m.keys, secret.Data[keysKey]) {
		return fmt.Errorf("%w: the Secret %s was deleted or replaced; restart warrend to use what is there now", store.ErrIncompatible, name)
	}
	m.keys = secret.Data[keysKey]
	return store.CheckFormat("the Secret "+name, secret.Data[formatKey])
}

// await returns once the subscriber has a state in which seen holds, which is
// called with mu held.
func (m *mirror) await(ctx context.Context, seen func() bool) error {
	needed := 0
	return m.mu.Await(ctx, func() bool {
		if needed == 0 && seen() {
			needed = m.queued
		}
		return needed != 0 && m.delivered >= needed
	})
}

// awaitBriefly is for a write that stands whether or not it is seen in time.
func (m *mirror) awaitBriefly(ctx context.Context, seen func() bool) {
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	_ = m.await(ctx, seen)
}

// has reports whether an RDEAgent's write has been seen. The caller holds mu.
func (m *mirror) has(written metav1.Object) bool {
	return m.revisions[m.scopeOf(written)] >= revisionOf(written)
}

// scopeOf names the watch that sees an RDEAgent.
func (m *mirror) scopeOf(object metav1.Object) string {
	if len(m.installation.Watched) == 0 {
		return ""
	}
	return object.GetNamespace()
}

// isGone reports whether an RDEAgent's deletion has been seen. The caller holds mu.
func (m *mirror) isGone(deleted *crds.RDEAgent) bool {
	object := m.agents[keyOf(deleted)]
	return object == nil || object.GetUID() != deleted.UID || object.GetDeletionTimestamp() != nil
}

func (m *mirror) awaitSecret(ctx context.Context, written *corev1.Secret) {
	m.awaitBriefly(ctx, func() bool {
		secret := m.secrets[written.Name]
		return secret != nil && revisionOf(secret) >= revisionOf(written)
	})
}

// list returns the RDEAgents of a namespace, or of all, whose key sorts after the given one.
func (m *mirror) list(namespace, after string) (objects []*unstructured.Unstructured) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var keys []string
	for key := range m.agents {
		if key > after && (namespace == "" || strings.HasPrefix(key, namespace+"/")) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		objects = append(objects, m.agents[key])
	}
	return objects
}

func (m *mirror) tokens(uid types.UID) (record tokenRecord) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if secret := m.secrets[m.installation.secretName(tokensSecret+string(uid))]; secret != nil {
		record, _ = decode[tokenRecord](secret, tokensKey) // A damaged one is not kept.
	}
	return record
}

// orphans returns the token records for which no RDEAgent has been seen.
func (m *mirror) orphans() (secrets []*corev1.Secret) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, secret := range m.secrets {
		agent := m.agents[secret.Annotations[TokensOfAnnotation]]
		if uid, isRecord := m.installation.tokensOf(secret); isRecord && (agent == nil || agent.GetUID() != uid) {
			secrets = append(secrets, secret)
		}
	}
	return secrets
}
