// Package store says what the control plane keeps, as one interface. Package etcd keeps all
// of it in etcd. Package kube keeps what must last in Kubernetes objects, and leaves only the
// live state, which can be rebuilt, to etcd. docs/internals/storage.md describes both layouts.
package store

import (
	"context"
	"errors"
	"log/slog"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/crds"
)

// The errors that callers can act on.
var (
	// ErrUnavailable means that there was no answer. A write may still take effect.
	ErrUnavailable = errors.New("unavailable")
	// ErrIncompatible means that this process must stop using what is stored.
	ErrIncompatible = errors.New("cannot use the stored data")
	ErrNotFound     = errors.New("not found")
	// ErrConflict means that a write's condition did not hold.
	ErrConflict = errors.New("changed by another writer")
	// ErrInvalid means that a record or a query breaks one of the store's limits.
	ErrInvalid = errors.New("invalid")
)

// A Refusal is an error whose message is meant for the user who made the request.
type Refusal struct{ Message string }

func (r *Refusal) Error() string { return r.Message }

// A Store is safe for concurrent use, also by several processes.
// Its writes return a revision, which AwaitDelivery takes.
type Store interface {
	RDEAgents
	Credentials

	// Records returns the records of the built-in provider and of sign-in.
	Records() Records

	// Follow gives a subscriber all that is stored, live state included, and then each
	// change. It waits out a back end that is away, and returns nil when ctx ends. Its
	// only error is ErrIncompatible. It may be called only once.
	Follow(ctx context.Context, subscriber Subscriber, logger *slog.Logger) error
	// AwaitDelivery returns once the subscriber has the write with a revision.
	AwaitDelivery(ctx context.Context, revision int64) error

	// NewStatusWriter returns once the subscriber has every status that was stored before.
	// The writer lasts until ctx ends or a leader's fence stops holding.
	NewStatusWriter(ctx context.Context, fence clientv3.Cmp) (StatusWriter, error)
}

// RDEAgents is the part of a Store that keeps RDEAgents.
type RDEAgents interface {
	// GetRDEAgent returns an RDEAgent with its status, or ErrNotFound. Its
	// ResourceVersion serves as an ETag: a new status does not change it.
	GetRDEAgent(ctx context.Context, namespace, name string) (*crds.RDEAgent, error)
	// ListRDEAgents returns up to limit RDEAgents of a namespace, or of all if it
	// is empty, in the order of "namespace/name" and beginning after the key after. If
	// there are more, next is the value of after for the next page.
	ListRDEAgents(ctx context.Context, namespace, after string, limit int) (agents []*crds.RDEAgent, next string, err error)
	// PutRDEAgent stores the spec, labels and annotations of a valid RDEAgent in
	// place of old, which is what GetRDEAgent returned, or nil to create one. It
	// returns ErrConflict if that is no longer what is stored, and may return a *Refusal.
	// If nothing differs, nothing is written and the ResourceVersion stays.
	PutRDEAgent(ctx context.Context, agent, old *crds.RDEAgent) (stored *crds.RDEAgent, revision int64, err error)
	// CheckRDEAgent returns any *Refusal that PutRDEAgent would, and stores nothing.
	CheckRDEAgent(ctx context.Context, agent, old *crds.RDEAgent) error
	// DeleteRDEAgent deletes an RDEAgent that GetRDEAgent returned, with its status
	// and tokens. It returns ErrConflict if that is no longer what is stored.
	DeleteRDEAgent(ctx context.Context, old *crds.RDEAgent) (revision int64, err error)
}

// EachRDEAgent calls do with every RDEAgent of a namespace, or with "" of all, until that fails.
func EachRDEAgent(ctx context.Context, s RDEAgents, namespace string, do func(*crds.RDEAgent) error) error {
	const pageSize = 500
	return eachItem(func(after string) ([]*crds.RDEAgent, string, error) {
		return s.ListRDEAgents(ctx, namespace, after, pageSize)
	}, do)
}

// A Subscriber keeps a copy of what is stored. Its methods may be called concurrently.
type Subscriber interface {
	// Apply takes changes. Its first call has every RDEAgent.
	Apply(changes []Change)
	// Connected says that the copy is complete and current.
	Connected()
	// Disconnected says that etcd is away, so that the copy may be out of date until
	// Connected is called again.
	Disconnected()
}

// StatusBatch is how many statuses fit into one transaction of etcd, beside a barrier
// and the allowance that etcd wants for their nested conditions.
const StatusBatch = 126

// A StatusWrite is the new status of one RDEAgent.
type StatusWrite struct {
	Agent *crds.RDEAgent
	// Created is as in RDEAgentChange, and Revision as in StatusChange.
	Created, Revision int64
	Status            crds.RDEAgentStatus
}

// A StatusWriter is the only writer of status during one term of leadership.
type StatusWriter interface {
	// Write stores statuses, and returns once the subscriber has them. It skips those whose
	// RDEAgent is gone or has changed, which the subscriber learns. It returns those that were
	// refused, so that one RDEAgent holds up no other. After an error the caller must start
	// again with a new StatusWriter.
	Write(ctx context.Context, writes []StatusWrite) (refused []StatusWrite, err error)
}
