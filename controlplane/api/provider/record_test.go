package provider

import (
	"encoding/json"
	"log/slog"
	"testing"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/test/etcdtest"
)

func TestEventsWaitForTheCollectorThatAnOperationOvertook(t *testing.T) {
	event := NewEvent(corepb.Change_CHANGE_CREATED, new(corepb.Resource))
	stored := store.Record{Value: encode(record{UID: "u", Events: []Event{event}}), Work: store.NewWork(eventsQueue)}
	stored.Work.Holder, stored.Work.Wait = "slow", time.Minute
	for _, step := range []struct {
		change func(*record)
		queue  string
		wait   time.Duration
	}{
		{func(r *record) { r.Operation = new(operation) }, operationsQueue, 0},
		{func(r *record) { r.Operation.Ended = time.Now() }, eventsQueue, time.Minute},
		{func(r *record) { r.Overtaken = 0 }, eventsQueue, 0},
	} {
		_, err := rewrite(func(r *record) (bool, error) { step.change(r); return true, nil }).edit(&stored)
		if w := stored.Work; err != nil || w.Queue != step.queue || w.Wait != step.wait || w.Holder != "" {
			t.Fatalf("got %+v, %v, want %s after %v", w, err, step.queue, step.wait)
		}
	}
}

func TestWorkerAnnouncesWhatNobodyWatchedAtItsStart(t *testing.T) {
	var r record
	if err := json.Unmarshal(encode(record{UID: "u", Operation: &operation{Verb: corepb.Verb_VERB_PUT, unwatched: true}}), &r); err != nil {
		t.Fatal(err)
	}
	New(Config{Namespace: "Test.Late"}).finishOperation(&r, r.Operation, outcome{})
	if len(r.Events) != 1 {
		t.Errorf("its events are %v, want one", r.Events)
	}
}

func TestOldOperationsAreDeleted(t *testing.T) {
	p := New(Config{Store: etcdstore.NewRecords(etcdtest.New(t), "Test.Old"), Log: slog.New(slog.DiscardHandler)})
	for id, age := range map[string]time.Duration{"OLD.x": DefaultOperationTTL + time.Hour, "NEW.x": time.Hour} {
		if _, err := p.Store.Save(t.Context(), store.Record{Key: archiveKey(id), Value: encode(operation{ID: id, Ended: time.Now().Add(-age)})}); err != nil {
			t.Fatal(err)
		}
	}
	if err := p.deleteExpired(t.Context()); err != nil {
		t.Fatal(err)
	}
	if left, _, err := p.Store.Query(t.Context(), archivePrefix, "", 10); len(left) != 1 || left[0].Key != archiveKey("NEW.x") {
		t.Errorf("left are %v, %v", left, err)
	}
}
