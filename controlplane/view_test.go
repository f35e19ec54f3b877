package controlplane

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
)

// A deliveredStore only knows which revision its subscriber has.
type deliveredStore struct {
	store.Store
	revision atomic.Int64
}

func (s *deliveredStore) AwaitDelivery(ctx context.Context, revision int64) error {
	for s.revision.Load() < revision && ctx.Err() == nil {
		backoff.Sleep(ctx, time.Millisecond)
	}
	return ctx.Err()
}

func TestSettleWaitsForTheWriteAndItsStatus(t *testing.T) {
	etcd := etcdtest.New(t)
	authority := loadAuthority(t, etcd)
	server, err := New(testConfig(t, etcd))
	must.Do(t, err)
	written := func(name string, revision int64) store.Change {
		agent := manifest(name)
		agent.UID, agent.Generation = types.UID(name), 1
		return store.RDEAgentChange{Key: name, Agent: agent, Created: revision, Modified: revision}
	}

	synctest.Test(t, func(t *testing.T) {
		server.authority = authority
		v := server.newView()
		s := new(deliveredStore)
		go func() {
			for i, change := range []store.Change{
				written("other", 1),
				written("studio", 2),
				store.StatusChange{UID: "studio", Status: crds.RDEAgentStatus{Phase: crds.PhasePending, ObservedGeneration: 1}},
			} {
				time.Sleep(100 * time.Millisecond)
				v.Apply([]store.Change{change})
				s.revision.Store(int64(i + 1))
			}
		}()
		for _, tt := range []struct {
			what     string
			revision int64
			want     time.Duration
		}{
			{"a write whose status comes, while another's does not", 2, 300 * time.Millisecond},
			{"a write that needs no status", 3, 0},
			{"a write whose status never comes", 1, settleTimeout},
			{"a write that never arrives", 4, settleTimeout},
		} {
			began := time.Now()
			v.settle(context.Background(), s, tt.revision)
			if took := time.Since(began); took != tt.want {
				t.Errorf("%s: waited %v, want %v", tt.what, took, tt.want)
			}
		}
	})
}
