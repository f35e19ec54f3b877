package etcd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/store"
)

const (
	// gatewayLeaseSeconds is how long a gateway has to reach another replica.
	gatewayLeaseSeconds = 10
	gatewayRenewal      = time.Second
)

// A Registration writes one gateway's keys, which share a lease, until another
// is made for the same gateway. From then on its writes get ErrConflict.
type Registration struct {
	conn  conn
	id    string
	lease clientv3.LeaseID
	// claimed is the revision at which this one wrote the gateway's reporter key.
	claimed int64
}

// Register takes over the keys and the lease of a gateway, or starts them. The
// caller must run KeepAlive.
func (s *Live) Register(ctx context.Context, id string) (*Registration, error) {
	kv, err := s.get(ctx, reportersPrefix+id)
	if err != nil {
		return nil, err
	}
	r := &Registration{conn: s.conn, id: id, lease: clientv3.LeaseID(kv.GetLease()), claimed: kv.GetModRevision()}
	if r.lease != clientv3.NoLease {
		err = r.renew(ctx)
	} else {
		r.lease, err = s.grant(ctx, gatewayLeaseSeconds)
	}
	if err != nil {
		return nil, err
	}
	r.claimed, err = s.write(ctx, r.fence(), clientv3.OpPut(reportersPrefix+id, "", clientv3.WithLease(r.lease)))
	return r, err
}

func (r *Registration) renew(ctx context.Context) error {
	_, err := request(ctx, r.conn, func(ctx context.Context) (*clientv3.LeaseKeepAliveResponse, error) {
		return r.conn.client.KeepAliveOnce(ctx, r.lease)
	})
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return fmt.Errorf("%w: the lease has run out", store.ErrConflict)
	}
	return err
}

// fence holds until another Registration takes over.
func (r *Registration) fence() []clientv3.Cmp {
	return []clientv3.Cmp{modified(reportersPrefix+r.id, r.claimed)}
}

// KeepAlive renews the lease until ctx ends, etcd is lost or the keys are no longer
// r's. It leaves the lease to run out, so that the next Registration can adopt it.
func (r *Registration) KeepAlive(ctx context.Context) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	// A slow replica can register an abandoned stream after the live one. The
	// watch ends the live one, so that the gateway reports everything again.
	claims := r.conn.client.Watch(ctx, reportersPrefix+r.id, clientv3.WithRev(r.claimed+1))
	ticker := time.NewTicker(gatewayRenewal)
	defer ticker.Stop()
	for {
		select {
		case response := <-claims:
			return cmp.Or(context.Cause(ctx), response.Err(), store.ErrConflict)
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
func (r *Registration) Replace(ctx context.Context, gateway *store.Gateway, sessions map[string]*store.Session) error {
	kvs, _, err := r.conn.list(ctx, r.sessionsPrefix())
	if err != nil {
		return err
	}
	stored := make(map[string][]byte, len(kvs))
	changes := make(map[string]*store.Session, len(sessions))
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
func (r *Registration) Update(ctx context.Context, gateway *store.Gateway, sessions map[string]*store.Session) error {
	var puts, deletes []clientv3.Op
	put := func(key string, v any) error {
		value, err := json.Marshal(v)
		puts = append(puts, clientv3.OpPut(key, string(value), clientv3.WithLease(r.lease)))
		return err
	}
	if gateway != nil {
		if err := put(gatewaysPrefix+r.id, gateway); err != nil {
			return err
		}
	}
	for id, session := range sessions {
		if session == nil {
			deletes = append(deletes, clientv3.OpDelete(r.sessionsPrefix()+id))
		} else if err := put(r.sessionsPrefix()+id, session); err != nil {
			return err
		}
	}
	return r.conn.writeAll(ctx, r.fence(), append(puts, deletes...))
}

// Leave deletes the gateway and its sessions. Revoking the lease would do the
// same, but could not be fenced.
func (r *Registration) Leave(ctx context.Context) error {
	_, err := r.conn.commit(ctx, r.fence(),
		clientv3.OpDelete(r.sessionsPrefix(), clientv3.WithPrefix()),
		clientv3.OpDelete(gatewaysPrefix+r.id),
		clientv3.OpDelete(reportersPrefix+r.id))
	return err
}
