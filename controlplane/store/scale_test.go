package store

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/test/etcdtest"
	"github.com/warren-rde/warren/test/must"
)

func TestWriteScale(t *testing.T) {
	client := etcdtest.New(t)
	s, fence, asleep := open(t, client), modified("/deposed", 0), &sleep.State{Phase: sleep.Asleep, Epoch: 1}
	write := func(what string, want int, writes ...ScaleWrite) int64 {
		t.Helper()
		stored, revision, err := s.WriteScale(t.Context(), fence, writes)
		must.Do(t, err)
		if len(stored) != want {
			t.Fatalf("%s: %d were stored, want %d", what, len(stored), want)
		}
		return revision
	}
	wantKeys := func(scales, asks int) {
		t.Helper()
		if gotScales, gotAsks := count(t, s, scalePrefix), count(t, s, asksPrefix); gotScales != scales || gotAsks != asks {
			t.Fatalf("%d states and %d requests, want %d and %d", gotScales, gotAsks, scales, asks)
		}
	}
	ask := func(uid types.UID, ask Ask) int64 {
		revision, err := s.Ask(t.Context(), uid, ask)
		must.Do(t, err)
		return revision
	}

	var batch []ScaleWrite
	for i := range ScaleBatch {
		uid := types.UID(fmt.Sprint(i))
		batch = append(batch, ScaleWrite{UID: uid, State: asleep, Answered: ask(uid, AskSleep)})
	}
	ask("0", AskWake)
	revision := write("a whole batch, with one request replaced", ScaleBatch-1, batch...)
	wantKeys(ScaleBatch-1, 1)
	write("from an old state", 0, ScaleWrite{UID: "1"})
	write("a deletion", 1, ScaleWrite{UID: "1", Revision: revision})

	_, err := client.Put(t.Context(), "/deposed", "")
	must.Do(t, err)
	_, _, err = s.WriteScale(t.Context(), fence, []ScaleWrite{{UID: "2", Revision: revision}})
	wantErr(t, "a deposed leader", err, ErrConflict)
	wantKeys(ScaleBatch-2, 1)
}
