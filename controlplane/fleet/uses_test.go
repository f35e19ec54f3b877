package fleet

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

func TestUses(t *testing.T) {
	f := New(settings())
	at := func(minute int) time.Time { return time.Date(2027, 1, 1, 9, minute, 0, 0, time.UTC) }
	spec := func(ttl string, suspended bool) store.Change {
		agent := &crds.RDEAgent{Spec: crds.RDEAgentSpec{Owner: "alice", TTL: new(intstr.FromString(ttl)), Suspended: suspended}}
		agent.UID = "uid"
		return store.RDEAgentChange{Key: "default/studio", Agent: agent}
	}
	report := func(idleSince time.Time) store.Change {
		return store.SessionChange{ID: "s", Session: &store.Session{WorkloadUID: "uid", Activity: &workloads.Report{Command: true, IdleSince: idleSince}}}
	}
	step := func(minute int, change store.Change) {
		f.Apply(change)
		f.NoteUses(at(minute))
	}
	step(0, spec("0", false))
	step(1, report(at(1)))
	step(2, spec("30m", false))
	step(3, report(time.Time{}))
	step(4, report(time.Time{}))
	step(10, report(at(6)))
	step(36, store.ScaleChange{UID: "uid", State: workloads.State{Phase: sleep.Asleep}, Revision: 1})
	step(40, spec("30m", true))
	want := []restapi.UsageChange{
		{From: at(0), Use: restapi.Offline}, {From: at(1), Use: restapi.Awake}, {From: at(2), Use: restapi.Idle}, {From: at(3), Use: restapi.InUse},
		{From: at(6), Use: restapi.Idle}, {From: at(36), Use: restapi.Asleep}, {From: at(40), Use: restapi.Stopped},
	}
	news, position := f.MarksAfter(0)
	if !slices.Equal(news["uid"], want) {
		t.Errorf("got %v, want %v", news["uid"], want)
	}
	step(41, spec("1h", true))
	if news, _ := f.MarksAfter(position); len(news) > 0 {
		t.Errorf("without a change of use there is news: %v", news)
	}

	for i := range 100 {
		step(42+i, spec("1h", i%2 == 1))
	}
	if marks, _ := f.Marks("uid"); len(marks) != recentMarks || marks[recentMarks-1].From != at(141) {
		t.Errorf("after many changes it remembers %v", marks)
	}
}
