package queue

import (
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren-rde/warren/controlplane/store"
)

func TestBacklogs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := New(nil, nil)
		q.replace(map[string]*store.Work{
			"first": {Queue: "a"}, "second": {Queue: "a", Wait: 20 * time.Second},
			"leased": {Queue: "b", Holder: "someone", Wait: time.Hour},
		})
		expect := func(overdue time.Duration) {
			t.Helper()
			if got, want := q.Backlogs(), (map[string]Backlog{"a": {2, overdue}, "b": {1, 0}}); !maps.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
		time.Sleep(time.Minute)
		expect(time.Minute)
		if _, err := q.take(t.Context(), "a"); err != nil {
			t.Fatal(err)
		}
		expect(40 * time.Second)
	})
}
