package provider

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/restapi"
)

// An operation lives in its resource's record until the next takes its place, or
// the resource goes. From then until it expires it has a record of its own.
type operation struct {
	// ID includes the resource's address.
	ID   string      `json:"id"`
	Verb corepb.Verb `json:"verb"`
	// By is the user who started it. That user and Owner can read it.
	By      string `json:"by"`
	Owner   string `json:"owner,omitempty"`
	Creates bool   `json:"creates,omitempty"`
	// unwatched saves an event's two writes when nobody subscribes. It is not stored:
	// only a request knows that, and someone may subscribe before a worker is done.
	unwatched bool

	Action       string          `json:"action,omitempty"`
	Input        json.RawMessage `json:"input,omitempty"`
	InputVersion string          `json:"inputVersion,omitempty"`
	// Before is the resource's state, to which an action returns it.
	Before string `json:"before,omitempty"`

	Started  time.Time `json:"started"`
	Progress string    `json:"progress,omitempty"`
	Percent  uint32    `json:"percent,omitempty"`
	// Fault is why the last attempt failed.
	Fault string `json:"fault,omitempty"`

	Ended       time.Time       `json:"ended,omitzero"`
	Result      json.RawMessage `json:"result,omitempty"`
	Error       *restapi.Error  `json:"error,omitempty"`
	ErrorStatus int             `json:"errorStatus,omitempty"`
}

const archivePrefix = "operations/"

func (op *operation) begin(a address, r *record) {
	place := strings.Join([]string{a.kind, a.slug, a.group, a.name}, "/")
	op.ID = rand.Text() + "." + base64.RawURLEncoding.EncodeToString([]byte(a.team+"/"+place))
	op.Owner, op.Before, op.Started = r.Owner, r.State, time.Now().UTC()
}

// parseOperationID returns the address of an operation's resource.
func parseOperationID(id string) (a address, ok bool) {
	_, encoded, _ := strings.Cut(id, ".")
	place, err := base64.RawURLEncoding.DecodeString(encoded)
	parts := strings.Split(string(place), "/")
	if err != nil || len(parts) != 5 {
		return a, false
	}
	return address{team: parts[0], kind: parts[1], slug: parts[2], group: parts[3], name: parts[4]}, true
}

func archiveKey(id string) string {
	random, _, _ := strings.Cut(id, ".")
	return archivePrefix + random
}

func (op *operation) ended() bool { return !op.Ended.IsZero() }

// runningState returns the resource's state while the operation runs.
func (op *operation) runningState() string {
	switch {
	case op.Verb == corepb.Verb_VERB_DELETE:
		return "Deleting"
	case op.Creates:
		return "Creating"
	}
	return "Updating"
}

func (op *operation) status() string {
	switch {
	case !op.ended():
		return "InProgress"
	case op.Error != nil:
		return restapi.Failed
	}
	return restapi.Succeeded
}

func (op *operation) failure() error {
	if op.Error == nil {
		return nil
	}
	failure := *op.Error
	failure.Status = op.ErrorStatus
	return &failure
}

func (op *operation) request(resource *corepb.Resource, attempt int) *corepb.HandleRequest {
	return &corepb.HandleRequest{
		Verb: op.Verb, Resource: resource, OperationId: op.ID, Attempt: uint32(attempt),
		Action: op.Action, Input: string(op.Input), InputVersion: op.InputVersion,
	}
}

func (p *Provider) expired(op *operation) bool {
	return op.ended() && time.Since(op.Ended) > p.OperationTTL
}

// archive gives an operation, which may be nil, a record of its own. The operation has
// ended, so it does not matter which of several writers stores it.
func (p *Provider) archive(ctx context.Context, op *operation) error {
	if op == nil || p.expired(op) {
		return nil
	}
	_, err := p.Store.Save(ctx, store.Record{Key: archiveKey(op.ID), Value: encode(op)})
	if errors.Is(err, store.ErrConflict) {
		return nil
	}
	return err
}

// findOperation returns nil if there is none. It also returns the resource's record.
func (p *Provider) findOperation(ctx context.Context, id string) (*operation, *record, error) {
	a, ok := parseOperationID(id)
	if !ok {
		return nil, nil, nil
	}
	r, err := p.load(ctx, a.key())
	if err != nil {
		return nil, nil, err
	}
	op := r.Operation
	if op == nil || op.ID != id {
		stored, err := p.Store.Get(ctx, archiveKey(id))
		if errors.Is(err, store.ErrNotFound) {
			return nil, nil, nil
		} else if err != nil {
			return nil, nil, err
		}
		if op, err = decodeOperation(stored); err != nil {
			return nil, nil, err
		}
	}
	if op.ID != id || p.expired(op) {
		return nil, nil, nil
	}
	return op, r, nil
}

func decodeOperation(stored store.Record) (*operation, error) {
	op := new(operation)
	if err := json.Unmarshal(stored.Value, op); err != nil {
		return nil, fmt.Errorf("the record %s is damaged: %w", stored.Key, err)
	}
	return op, nil
}

// expireOperations needs no leader, as any number of replicas delete the same.
func (p *Provider) expireOperations(ctx context.Context) {
	for ctx.Err() == nil {
		if err := p.deleteExpired(ctx); err != nil && ctx.Err() == nil {
			p.Log.Warn("cannot delete old operations", "provider", p.Namespace, "error", err)
		}
		backoff.Sleep(ctx, min(p.OperationTTL, time.Hour))
	}
}

func (p *Provider) deleteExpired(ctx context.Context) error {
	return store.Each(ctx, p.Store, archivePrefix, func(stored store.Record) error {
		if op, err := decodeOperation(stored); err == nil && !p.expired(op) {
			return nil
		}
		return p.Store.Delete(ctx, stored.Key, store.AnyVersion)
	})
}
