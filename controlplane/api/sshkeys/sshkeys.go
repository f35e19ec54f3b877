// Package sshkeys serves each user's list of SSH keys, and passes changes on to their workspaces.
package sshkeys

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/warren-rde/warren/controlplane/api/arm"
	"github.com/warren-rde/warren/controlplane/api/auditlog"
	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/controlplane/workspaces"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	keyPrefix = "sshkeys/"
	queueName = "sshkeys"
	// recheckDelay is longer than another replica can be unaware of a new workspace.
	recheckDelay = 3 * time.Second
)

// API has what the routes work with.
type API struct {
	Records    store.Records
	Workspaces *workspaces.Controller
	Audit      *auditlog.Log
}

// A keyring is one user's SSH keys. Each change puts it in a queue, so that it reaches
// their workspaces even if the request that made it fails half-way.
type keyring struct {
	User string           `json:"user"`
	Keys []restapi.SSHKey `json:"keys"`
}

func keyringKey(user string) string {
	return fmt.Sprintf("%s%x", keyPrefix, sha256.Sum256([]byte(user)))
}

func decodeKeyring(value []byte) (ring keyring, err error) {
	ring.Keys = []restapi.SSHKey{}
	if len(value) > 0 {
		err = json.Unmarshal(value, &ring)
	}
	return ring, err
}

// Routes returns the routes, with which any user manages their own keys.
func (a *API) Routes() []provider.Route {
	return []provider.Route{
		{Method: http.MethodGet, Path: restapi.ActionPath("sshKeys"), Handle: a.list, AnyUser: true},
		{Method: http.MethodPost, Path: restapi.ActionPath("addSshKey"), Handle: provider.WithBody(a.add), AnyUser: true},
		{Method: http.MethodPost, Path: restapi.ActionPath("removeSshKey"), Handle: provider.WithBody(a.remove), AnyUser: true},
	}
}

// Run passes queued changes on to workspaces, until ctx ends.
func (a *API) Run(ctx context.Context, queues *queue.Queues) {
	queues.Consume(ctx, queue.Consumer{Queue: queueName, Workers: 2, Lease: provider.DefaultLease, Handle: a.finishChange})
}

func (a *API) load(ctx context.Context, user string) ([]restapi.SSHKey, error) {
	stored, err := store.Load(ctx, a.Records, keyringKey(user))
	if err != nil {
		return nil, err
	}
	ring, err := decodeKeyring(stored.Value)
	return ring.Keys, err
}

// AuthorizedKeys returns a user's keys as lines of authorized_keys.
func (a *API) AuthorizedKeys(ctx context.Context, user string) (lines []string, _ error) {
	keys, err := a.load(ctx, user)
	for _, key := range keys {
		lines = append(lines, strings.TrimSpace(key.PublicKey+" "+key.Comment))
	}
	return lines, err
}

// update stores what change returns, which adds or removes keys, or neither.
// It calls onWrite after a write, and then gives the keys to the user's workspaces.
func (a *API) update(ctx context.Context, user string, change func([]restapi.SSHKey) ([]restapi.SSHKey, error), onWrite func()) error {
	var changed, pending bool
	err := store.Update(ctx, a.Records, keyringKey(user), func(stored *store.Record) (store.Edit, error) {
		ring, err := decodeKeyring(stored.Value)
		if err != nil {
			return store.Keep, err
		}
		had := len(ring.Keys)
		keys, err := change(ring.Keys)
		changed, pending = len(keys) != had, stored.Work != nil
		if err != nil || !changed {
			return store.Keep, err
		}
		stored.Work = store.NewWork(queueName)
		stored.Work.Wait = recheckDelay
		stored.Value, err = json.Marshal(keyring{User: user, Keys: keys})
		return store.Write, err
	})
	if err != nil || !changed && !pending {
		return err
	} else if changed {
		onWrite()
	}
	return a.Workspaces.SyncKeys(ctx, user)
}

// finishChange gives the keys to the workspaces again, and takes the record out of the queue.
// A further change takes its lease away.
func (a *API) finishChange(ctx context.Context, lease *queue.Lease) error {
	ring, err := decodeKeyring(lease.Value)
	if err == nil {
		err = a.Workspaces.SyncKeys(ctx, ring.User)
	}
	if err != nil {
		return err
	}
	return lease.Change(ctx, func(stored *store.Record) (store.Edit, error) {
		stored.Work = nil
		if len(ring.Keys) == 0 {
			return store.Remove, nil
		}
		return store.Write, nil
	})
}

func (a *API) list(r *provider.Request) (arm.Response, error) {
	keys, err := a.load(r.Context(), r.User)
	return arm.OK(restapi.Page[restapi.SSHKey]{Value: keys}), err
}

func withFingerprint(fingerprint string) func(restapi.SSHKey) bool {
	return func(key restapi.SSHKey) bool { return key.Fingerprint == fingerprint }
}

func (a *API) add(r *provider.Request, body restapi.AddSSHKeyRequest) (arm.Response, error) {
	key, err := parseSSHKey(body.PublicKey)
	if err != nil {
		return arm.Response{}, arm.InvalidContent([]restapi.Error{arm.Detail("publicKey", err.Error())})
	}
	key.Added = time.Now().UTC().Truncate(time.Second)
	status := http.StatusOK
	err = a.update(r.Context(), r.User, func(keys []restapi.SSHKey) ([]restapi.SSHKey, error) {
		if i := slices.IndexFunc(keys, withFingerprint(key.Fingerprint)); i >= 0 {
			key = keys[i]
			return keys, nil
		} else if len(keys) >= workspaces.MaxUserKeys {
			return nil, arm.Refuse(http.StatusConflict, "TooManyKeys", "", `a user may have %d SSH keys; remove one with "warren ssh-key remove"`, workspaces.MaxUserKeys)
		}
		return append(keys, key), nil
	}, func() {
		status = http.StatusCreated
		a.Audit.Write(r, "SSH key added", "fingerprint", key.Fingerprint)
	})
	return arm.Response{Status: status, Body: key}, err
}

func (a *API) remove(r *provider.Request, body restapi.RemoveSSHKeyRequest) (arm.Response, error) {
	var found bool
	err := a.update(r.Context(), r.User, func(keys []restapi.SSHKey) ([]restapi.SSHKey, error) {
		return slices.DeleteFunc(keys, withFingerprint(body.Fingerprint)), nil
	}, func() {
		found = true
		a.Audit.Write(r, "SSH key removed", "fingerprint", body.Fingerprint)
	})
	if err == nil && !found {
		err = arm.Refuse(http.StatusNotFound, "KeyNotFound", "fingerprint", `you have no SSH key with that fingerprint; "warren ssh-key list" shows yours`)
	}
	return arm.NoContent(), err
}

// RemoveAll takes all of a user's keys from their account and their workspaces.
func (a *API) RemoveAll(ctx context.Context, user string) error {
	return a.update(ctx, user, func([]restapi.SSHKey) ([]restapi.SSHKey, error) { return []restapi.SSHKey{}, nil }, func() {})
}
