package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/crds"
)

const (
	// gatewayLeaseSeconds is how long a gateway has to reach another replica.
	gatewayLeaseSeconds = 10
	gatewayRenewal      = time.Second
)

// A Gateway is one running gateway process.
type Gateway struct {
	Name        string         `json:"name"`
	MeshAddress netip.AddrPort `json:"meshAddress"`
	Draining    bool           `json:"draining,omitempty"`
	// ListenErrors says, by port, why the gateway cannot listen on it.
	ListenErrors map[uint16]string `json:"listenErrors,omitempty"`
	// Wakes has the epoch of sleep in which someone has asked for a workload.
	Wakes map[types.UID]uint64 `json:"wakes,omitempty"`
}

// A Session is one agent connection.
type Session struct {
	WorkloadUID types.UID `json:"workloadUid"`
	// MeshAddress repeats the gateway's, so that a session is complete in itself.
	MeshAddress netip.AddrPort               `json:"meshAddress"`
	AgentID     string                       `json:"agentId"`
	Agent       crds.AgentStatus             `json:"agent"`
	Services    map[string]crds.ServiceState `json:"services,omitempty"`
	Activity    *Activity                    `json:"activity,omitempty"`
}

// Activity is what an agent says of its workload's use.
type Activity struct {
	Epoch uint64         `json:"epoch,omitempty"`
	State sleep.Activity `json:"state,omitempty"`
	Note  string         `json:"note,omitempty"`
	// Doubt says why the agent cannot tell whether the workload is idle.
	Doubt string `json:"doubt,omitempty"`
	// IdleSince is by the clock of the replica that stored it, and only for people.
	// It is zero while the workload is in use.
	IdleSince time.Time `json:"idleSince,omitzero"`
	Command   bool      `json:"command,omitempty"`
	// Starting lists the services that are expected to accept connections soon.
	Starting []string `json:"starting,omitempty"`
}

// Starting returns nil for a session without Activity.
func (s *Session) Starting() []string {
	if s.Activity == nil {
		return nil
	}
	return s.Activity.Starting
}

// A Registration writes one gateway's keys, which share a lease, until another
// is made for the same gateway. From then on its writes get ErrConflict.
type Registration struct {
	store *Store
	id    string
	lease clientv3.LeaseID
	// claimed is the revision at which this one wrote the gateway's reporter key.
	claimed int64
}

// Register takes over the keys and the lease of a gateway, or starts them. The
// caller must run Keep.
func (s *Store) Register(ctx context.Context, id string) (*Registration, error) {
	kvs, err := s.read(ctx, reportersPrefix+id)
	if err != nil {
		return nil, err
	}
	r := &Registration{store: s, id: id, lease: clientv3.LeaseID(kvs[0].GetLease()), claimed: kvs[0].GetModRevision()}
	if r.lease != clientv3.NoLease {
		err = r.renew(ctx)
	} else {
		err = r.grant(ctx)
	}
	if err != nil {
		return nil, err
	}
	txn, err := r.commit(ctx, clientv3.OpPut(reportersPrefix+id, "", clientv3.WithLease(r.lease)))
	if err != nil {
		return nil, err
	}
	r.claimed = txn.Header.Revision
	return r, nil
}

func (r *Registration) grant(ctx context.Context) error {
	lease, err := request(ctx, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		return r.store.client.Grant(ctx, gatewayLeaseSeconds)
	})
	if err == nil {
		r.lease = lease.ID
	}
	return err
}

func (r *Registration) renew(ctx context.Context) error {
	_, err := request(ctx, func(ctx context.Context) (*clientv3.LeaseKeepAliveResponse, error) {
		return r.store.client.KeepAliveOnce(ctx, r.lease)
	})
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return fmt.Errorf("%w: the lease has run out", ErrConflict)
	}
	return err
}

func (r *Registration) commit(ctx context.Context, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	return r.store.commit(ctx, []clientv3.Cmp{modified(reportersPrefix+r.id, r.claimed)}, ops...)
}

// Keep renews the lease until ctx ends, etcd is lost or the keys are no longer
// r's. It leaves the lease to run out, so that the next Registration can adopt it.
func (r *Registration) Keep(ctx context.Context) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	// A slow replica can register an abandoned stream after the live one. The
	// watch ends the live one, so that the gateway says everything again.
	claims := r.store.client.Watch(ctx, reportersPrefix+r.id, clientv3.WithRev(r.claimed+1))
	ticker := time.NewTicker(gatewayRenewal)
	defer ticker.Stop()
	for {
		select {
		case response := <-claims:
			return cmp.Or(context.Cause(ctx), response.Err(), ErrConflict)
		case <-ticker.C:
			if err := r.renew(ctx); err != nil {
				return err
			}
		}
	}
}

func (r *Registration) sessionsPrefix() string { return sessionsPrefix + r.id + "/" }

// Replace makes these the gateway's only sessions, by ID. One that is stored
// already keeps its key, and so its rank among a workload's sessions.
func (r *Registration) Replace(ctx context.Context, gateway *Gateway, sessions map[string]*Session) error {
	kvs, _, err := r.store.list(ctx, r.sessionsPrefix())
	if err != nil {
		return err
	}
	stored := make(map[string][]byte, len(kvs))
	changes := make(map[string]*Session, len(sessions))
	for _, kv := range kvs {
		id := strings.TrimPrefix(string(kv.Key), r.sessionsPrefix())
		stored[id], changes[id] = kv.Value, nil
	}
	for id, session := range sessions {
		changes[id] = session
		if value, err := json.Marshal(session); err == nil && bytes.Equal(value, stored[id]) {
			delete(changes, id)
		}
	}
	return r.Update(ctx, gateway, changes)
}

// Update stores the gateway unless it is nil, and sessions by ID, deleting those
// that are nil. Deletions come last, so that an agent that has reconnected is
// never without a session.
func (r *Registration) Update(ctx context.Context, gateway *Gateway, sessions map[string]*Session) error {
	batches := batches{limit: maxOps}
	put := func(key string, v any) error {
		value, err := json.Marshal(v)
		batches.add(clientv3.OpPut(key, string(value), clientv3.WithLease(r.lease)), len(value))
		return err
	}
	if gateway != nil {
		if err := put(gatewaysPrefix+r.id, gateway); err != nil {
			return err
		}
	}
	var ended []string
	for id, session := range sessions {
		if session == nil {
			ended = append(ended, id)
		} else if err := put(r.sessionsPrefix()+id, session); err != nil {
			return err
		}
	}
	for _, id := range ended {
		batches.add(clientv3.OpDelete(r.sessionsPrefix()+id), 0)
	}
	for _, ops := range batches.all {
		if _, err := r.commit(ctx, ops...); err != nil {
			return err
		}
	}
	return nil
}

// Leave deletes the gateway and its sessions. Revoking the lease would do the
// same, but could not be fenced.
func (r *Registration) Leave(ctx context.Context) error {
	_, err := r.commit(ctx,
		clientv3.OpDelete(r.sessionsPrefix(), clientv3.WithPrefix()),
		clientv3.OpDelete(gatewaysPrefix+r.id),
		clientv3.OpDelete(reportersPrefix+r.id))
	return err
}
