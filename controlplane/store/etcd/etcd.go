// Package etcd keeps the control plane's state in etcd. It alone knows the keys and
// their values, which docs/internals/storage.md describes.
package etcd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/notify"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	prefix = "/warren/"
	// corePrefix has the records of every provider, which a mirror does not follow.
	corePrefix = "/warren-core/"

	formatKey  = prefix + "format"
	keysKey    = prefix + "keys"
	barrierKey = prefix + "barrier"
	// kubernetesKey takes the place of keysKey when the keys are in Kubernetes.
	kubernetesKey = prefix + "kubernetes"

	rdeAgentsPrefix   = prefix + "rdeagents/"
	statusPrefix      = prefix + "status/"
	agentTokensPrefix = prefix + "agent-tokens/"
	revokedPrefix     = prefix + "revoked/"
	generationsPrefix = prefix + "generations/"
	gatewaysPrefix    = prefix + "gateways/"
	reportersPrefix   = prefix + "reporters/"
	scalePrefix       = prefix + "scale/"
	requestsPrefix    = prefix + "asks/"
	proxiesPrefix     = prefix + "proxies/"
	sessionsPrefix    = prefix + "sessions/"
)

// Live is the state that is in etcd on every installation, and can be rebuilt: gateways
// and their sessions, sleep, histories and proxies. It is safe for concurrent use, also
// by several processes on one etcd.
type Live struct {
	conn

	mu notify.Mutex
	// delivered is the revision that Follow's subscriber has reached. It is zero while etcd is away.
	delivered int64
}

// A Store implements store.Store, with everything in etcd.
type Store struct{ *Live }

// Open marks an unused etcd with the format version, and refuses one that has
// a newer version.
func Open(ctx context.Context, client *clientv3.Client) (*Store, error) {
	c := conn{client: client, timeout: requestTimeout}
	format, err := c.createOnce(ctx, formatKey, store.Format())
	if err != nil {
		return nil, fmt.Errorf("reading the format version: %w", err)
	}
	if err := store.CheckFormat("etcd", format.Value); err != nil {
		return nil, err
	}
	return &Store{&Live{conn: c}}, nil
}

// Records implements store.Store.
func (s *Store) Records() store.Records { return NewRecords(s.client, restapi.Provider) }

// ServeKubernetes marks etcd as holding only the live state of the Kubernetes
// installation with an ID. It fails with store.ErrIncompatible if etcd has another use.
func (s *Live) ServeKubernetes(ctx context.Context, installation string) error {
	// The random part lets a mirror see that etcd has been emptied and used again.
	kv, err := s.createOnce(ctx, kubernetesKey, []byte(installation+" "+rand.Text()), modified(keysKey, 0))
	owner, _, _ := strings.Cut(string(kv.GetValue()), " ")
	switch {
	case errors.Is(err, store.ErrConflict):
		return fmt.Errorf("%w: this etcd holds an installation that runs without --kubernetes; each installation needs its own", store.ErrIncompatible)
	case err == nil && owner != installation:
		return fmt.Errorf("%w: this etcd serves the Kubernetes installation %s; each installation needs its own", store.ErrIncompatible, owner)
	}
	return err
}

// Holds returns ErrConflict unless a comparison, such as a leader's fence, holds now.
func (s *Live) Holds(ctx context.Context, condition clientv3.Cmp) error {
	// Without an operation, etcd would answer from a member that may be behind.
	_, err := s.commit(ctx, []clientv3.Cmp{condition}, clientv3.OpGet(formatKey))
	return err
}

// createOnce stores value unless key exists, and returns the key as it then is.
func (c conn) createOnce(ctx context.Context, key string, value []byte, conditions ...clientv3.Cmp) (*mvccpb.KeyValue, error) {
	txn, err := c.commit(ctx, conditions, onlyIf(modified(key, 0), clientv3.OpPut(key, string(value))), clientv3.OpGet(key))
	if err != nil {
		return nil, err
	}
	return firstKey(txn, 1), nil
}
