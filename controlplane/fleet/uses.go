package fleet

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/internal/restapi"
)

// recentMarks is how many changes of a workload's use a replica remembers.
const recentMarks = 32

// use says what w is doing, and if it is idle since when.
func (w *workload) use() (use restapi.Usage, since time.Time) {
	switch state := w.scale.State; {
	case w.agent.Spec.Suspended:
		return restapi.Stopped, since
	case len(w.sessions) == 0 && !w.traits.Managed, state.CommandEnded():
		return restapi.Offline, since
	case state.Phase == sleep.Asleep:
		return restapi.Asleep, since
	case state.Phase == sleep.Waking:
		return restapi.Awake, since
	case len(w.sessions) == 0:
		return restapi.Offline, since
	}
	switch activity := w.sessionsByPreference()[0].Activity; {
	case activity == nil || w.ttl() == 0 || activity.State == workloads.Dormant || activity.State == workloads.Exited:
		return restapi.Awake, since
	case activity.IdleSince.IsZero():
		return restapi.InUse, since
	default:
		return restapi.Idle, activity.IdleSince
	}
}

// NoteUses adds a mark, with the time now, for each workload whose use has changed since the last
// call.
func (f *Fleet) NoteUses(now time.Time) {
	now = now.UTC().Truncate(time.Second)
	for !f.staleUsage.empty() {
		w := f.staleUsage.pop()
		if w.agent == nil {
			continue
		}
		use, since := w.use()
		mark := restapi.UsageChange{From: now, Use: use}
		if n := len(w.marks); n > 0 {
			switch last := w.marks[n-1]; {
			case last.Use == use:
				continue
			case !now.After(last.From):
				mark.From, w.marks = last.From, w.marks[:n-1]
			// An agent waits a while before it says that a use has ended.
			case last.Use == restapi.InUse && since.After(last.From) && since.Before(now):
				mark.From = since
			}
		}
		f.markCount++
		w.marks, w.markCount = append(w.marks[max(len(w.marks)-recentMarks+1, 0):], mark), f.markCount
	}
}

// Marks returns an RDEAgent's recent marks, and whether it exists.
func (f *Fleet) Marks(uid types.UID) (marks []restapi.UsageChange, exists bool) {
	if w := f.byUID[uid]; w != nil && w.agent != nil {
		return slices.Clone(w.marks), true
	}
	return nil, false
}

// MarksAfter returns the recent marks of each RDEAgent that has a new one since position, and the
// position for the next call. The first position is zero.
func (f *Fleet) MarksAfter(position uint64) (marks map[types.UID][]restapi.UsageChange, next uint64) {
	marks = map[types.UID][]restapi.UsageChange{}
	for _, w := range f.byKey {
		if w.markCount > position {
			marks[w.uid] = slices.Clone(w.marks)
		}
	}
	return marks, f.markCount
}
