package core

import (
	"fmt"
	"testing"
)

func TestNotificationsComeInOrderAlsoAfterAnAbsence(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	_, source := s.serve(things)
	watcher, r := s.serve("Test.Watcher", things+"/notes", "Warren.Core/subscriptions")
	note := path(things, "notes", "watched")
	line := func(change string, size int) string {
		return fmt.Sprintf(`told Test.Things/notes watched CHANGE_%s {"color":"red","size":%d}`, change, size)
	}
	s.alice.want("201", put, note, small)
	s.admin.want("201", put, path(things, "rules", "unwatched"), small)
	want := []string{line("CREATED", 1)}
	watcher.awaitJournal("told", want...)

	r.controller.Kill()
	r.sidecar.Kill()
	for size := 2; size <= 20; size++ {
		s.alice.want("200", patch, note, fmt.Sprintf(`{"properties": {"size": %d}}`, size))
		want = append(want, line("UPDATED", size))
	}
	s.alice.want("200", remove, note, "")
	s.alice.want("201", put, note, small)
	want = append(want, line("DELETED", 20), line("CREATED", 1))
	for _, state := range []string{"Registered", "Suspended", "Deleted"} {
		s.admin.want("200", put, "/subscriptions/green?api-version=2.0", `{"state": "`+state+`"}`)
	}

	s.must(source.sidecar.restart())
	s.Kill()
	s.must(s.Start())
	s.must(r.sidecar.restart())
	s.must(r.controller.restart())
	watcher.awaitJournal("told Test.Things", want...)
	watcher.awaitJournal("told Warren.Core",
		`told Warren.Core/subscriptions green CHANGE_CREATED {"state":"Registered"}`,
		`told Warren.Core/subscriptions green CHANGE_UPDATED {"state":"Suspended"}`,
		`told Warren.Core/subscriptions green CHANGE_DELETED {"state":"Deleted"}`)
}
