package controlplane

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/fleet"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
)

func usesOf(history restapi.History) (uses []restapi.Usage) {
	for _, mark := range history.Value {
		uses = append(uses, mark.Use)
	}
	return uses
}

func TestHistoryOutlastsReplicas(t *testing.T) {
	t.Parallel()
	ctx, etcd := t.Context(), etcdtest.New(t)
	st := openStore(t, etcd)
	fenceAt := func(version int) clientv3.Cmp { return clientv3.Compare(clientv3.Version("/term"), "=", version) }
	newReplica := func() *histories { return &histories{live: st.Live, view: &view{fleet: fleet.New(fleet.Settings{})}} }
	see := func(c *histories, ago time.Duration, suspended bool) {
		agent := manifest("studio")
		agent.UID, agent.Spec.Suspended = "uid", suspended
		c.view.fleet.Apply(store.RDEAgentChange{Key: "default/studio", Agent: agent},
			store.StatusChange{UID: agent.UID, Status: crds.RDEAgentStatus{Phase: crds.PhaseOffline}})
		c.view.fleet.NoteUses(time.Now().Add(-ago))
	}
	expectUses := func(c *histories, want ...restapi.Usage) {
		t.Helper()
		if history, err := c.get(ctx, "uid"); err != nil || !slices.Equal(usesOf(history), want) {
			t.Errorf("got %v, %v; want %v", history.Value, err, want)
		}
	}
	revision := func() int64 {
		response, err := etcd.Get(ctx, "/")
		must.Do(t, err)
		return response.Header.Revision
	}

	first := newReplica()
	see(first, 3*time.Hour, false)
	see(first, 2*time.Hour, true)
	if err := first.save(ctx, fenceAt(1)); !errors.Is(err, store.ErrConflict) {
		t.Errorf("a deposed leader's write: %v", err)
	}
	expectUses(newReplica())
	must.Do(t, first.save(ctx, fenceAt(0)))

	second, before := newReplica(), revision()
	see(second, time.Hour, true)
	must.Do(t, errors.Join(second.save(ctx, fenceAt(0)), second.prune(ctx, fenceAt(0))))
	if revision() != before {
		t.Error("a new leader wrote, though nothing had changed")
	}
	see(second, time.Minute, false)
	expectUses(second, restapi.Offline, restapi.Stopped, restapi.Offline)

	second.view.fleet.Apply(store.RDEAgentChange{Key: "default/studio"})
	must.Do(t, second.prune(ctx, fenceAt(0)))
	expectUses(second)
}

func TestEveryReplicaServesHistory(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		etcd := etcdtest.New(t)
		first := start(t, memoryConfig(t, etcd))
		must.Await(t, "it leads", first.leads)
		second := start(t, memoryConfig(t, etcd))
		g := newGateway(first, "edge")
		agent := g.apply(first, "studio")
		g.report(first, session("s", agent))
		awaitPhase(t, openStore(t, etcd), "studio", crds.PhaseReady)
		for _, r := range []*replica{first, second} {
			must.Await(t, "its history ends awake", func() bool {
				var history restapi.History
				status, answer := g.call(r, http.MethodGet, "studio/history", nil)
				must.Do(t, json.Unmarshal(answer, &history))
				return status == http.StatusOK && slices.Contains(usesOf(history), restapi.Awake)
			})
		}
	})
}
