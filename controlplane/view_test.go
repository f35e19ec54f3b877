package controlplane

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/auth/httpscert"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
)

func TestSettleWaitsForTheWriteAndItsStatus(t *testing.T) {
	etcd := etcdtest.New(t)
	authority := loadAuthority(t, etcd)
	s, err := New(testConfig(t, etcd))
	must.Do(t, err)
	written := func(name string, revision int64) store.Change {
		agent := manifest(name)
		agent.UID, agent.Generation = types.UID(name), 1
		return store.RDEAgentChange{Key: name, Agent: agent, Created: revision, Modified: revision}
	}

	synctest.Test(t, func(t *testing.T) {
		v := newView(s.settings, authority, httpscert.NewIssued(authority, nil), s.xds, new(gate), s.config.Logger)
		go func() {
			for i, change := range []store.Change{
				written("other", 1),
				written("studio", 2),
				store.StatusChange{UID: "studio", Status: crds.RDEAgentStatus{Phase: crds.PhasePending, ObservedGeneration: 1}},
			} {
				time.Sleep(100 * time.Millisecond)
				v.deliver([]store.Change{change}, int64(i+1))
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
			v.settle(context.Background(), tt.revision)
			if took := time.Since(began); took != tt.want {
				t.Errorf("%s: waited %v, want %v", tt.what, took, tt.want)
			}
		}
	})
}
