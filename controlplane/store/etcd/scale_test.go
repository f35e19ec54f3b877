package etcd

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
)

func TestWriteScale(t *testing.T) {
	client := etcdtest.New(t)
	s, fence, asleep := open(t, client), modified("/deposed", 0), &workloads.State{Phase: sleep.Asleep, Epoch: 1}
	write := func(what string, want int, writes ...workloads.Decision) int64 {
		t.Helper()
		stored, revision, err := s.WriteScale(t.Context(), fence, writes)
		must.Do(t, err)
		if len(stored) != want {
			t.Fatalf("%s: %d were stored, want %d", what, len(stored), want)
		}
		return revision
	}
	wantKeys := func(scales, requests int) {
		t.Helper()
		if gotScales, gotRequests := count(t, s, scalePrefix), count(t, s, requestsPrefix); gotScales != scales || gotRequests != requests {
			t.Fatalf("%d states and %d requests, want %d and %d", gotScales, gotRequests, scales, requests)
		}
	}
	submit := func(uid types.UID, request store.PowerRequest) int64 {
		revision, err := s.RequestPower(t.Context(), uid, request)
		must.Do(t, err)
		return revision
	}

	var batch []workloads.Decision
	for i := range store.ScaleBatch {
		uid := types.UID(fmt.Sprint(i))
		batch = append(batch, workloads.Decision{UID: uid, Next: asleep, Answered: submit(uid, store.SleepRequest)})
	}
	submit("0", store.WakeRequest)
	revision := write("a whole batch, with one request replaced", store.ScaleBatch-1, batch...)
	wantKeys(store.ScaleBatch-1, 1)
	write("from an old state", 0, workloads.Decision{UID: "1"})
	write("a deletion", 1, workloads.Decision{UID: "1", Record: workloads.Record{Revision: revision}})

	_, err := client.Put(t.Context(), "/deposed", "")
	must.Do(t, err)
	_, _, err = s.WriteScale(t.Context(), fence, []workloads.Decision{{UID: "2", Record: workloads.Record{Revision: revision}}})
	wantErr(t, "a deposed leader", err, store.ErrConflict)
	wantKeys(store.ScaleBatch-2, 1)
}
