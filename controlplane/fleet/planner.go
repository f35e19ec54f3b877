package fleet

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/store"
)

// PortRetryInterval is how often Next searches an exhausted range again, since
// nothing says when another program lets go of a port.
const PortRetryInterval = time.Second

// resubmitInterval is how often a status that was refused is tried again.
const resubmitInterval = 10 * time.Second

// A Planner works out which statuses the leader must write. It remembers none
// of them: the Fleet must have seen a batch's outcome before the next is planned.
type Planner struct {
	fleet    *Fleet
	portFree func(port uint16, udp bool) bool

	stale queue[*workload]
	// waitingForPort has the workloads that found the range exhausted. After a port is released they
	// are reviewed one at a time, until the range is exhausted again.
	waitingForPort queue[*workload]
	exhausted      bool
	retryAt        time.Time
	// claimed has the ports given out in the current batch.
	claimed map[uint16]*workload

	// refused has the workloads whose status the store refused. They are reviewed again at resubmitAt.
	refused    queue[*workload]
	resubmitAt time.Time
	reports    map[types.UID]reports
}

// StartPlanning returns a Planner that begins by reviewing every RDEAgent. It
// allocates only ports that portFree accepts, unless that is nil.
func (f *Fleet) StartPlanning(portFree func(port uint16, udp bool) bool) *Planner {
	f.planner = &Planner{fleet: f, portFree: portFree, reports: map[types.UID]reports{}}
	f.planner.review(slices.SortedFunc(maps.Values(f.byKey), byAge)...)
	return f.planner
}

// StopPlanning abandons the Planner.
func (f *Fleet) StopPlanning() { f.planner = nil }

func (p *Planner) review(stale ...*workload) {
	if p != nil {
		for _, w := range stale {
			p.stale.push(w)
		}
	}
}

func (p *Planner) portReleased() {
	if p != nil {
		p.exhausted = false
	}
}

// Refused schedules another attempt at writes that the store has refused.
func (p *Planner) Refused(writes []store.StatusWrite) {
	for _, write := range writes {
		if w := p.fleet.byUID[write.Agent.UID]; w != nil {
			p.refused.push(w)
		}
	}
}

// Idle reports whether there is nothing to review.
func (p *Planner) Idle() bool { return p.stale.empty() && (p.exhausted || p.waitingForPort.empty()) }

// Next reviews a batch of RDEAgents and returns the statuses that differ from
// the stored ones. There may be more to review even if it returns none.
func (p *Planner) Next(now time.Time) (writes []store.StatusWrite) {
	if !now.Before(p.retryAt) {
		p.exhausted, p.retryAt = false, now.Add(PortRetryInterval)
	}
	if !now.Before(p.resubmitAt) {
		p.review(p.refused.items...)
		p.refused, p.resubmitAt = queue[*workload]{}, now.Add(resubmitInterval)
	}
	p.claimed = map[uint16]*workload{}
	reviewed := map[*workload]bool{}
	for len(reviewed) < store.StatusBatch && !p.Idle() {
		from := &p.stale
		// Workloads that have waited for a port go first.
		if !p.exhausted && !p.waitingForPort.empty() {
			from = &p.waitingForPort
		}
		w := from.pop()
		if w.agent == nil || reviewed[w] {
			continue
		}
		reviewed[w] = true

		var ports assignment
		winner := p.fleet.winner(w)
		if winner == nil {
			ports = p.assignPorts(w)
		}
		if status := p.status(w, winner, ports, now); !equality.Semantic.DeepEqual(status, w.status) {
			writes = append(writes, store.StatusWrite{Agent: w.agent, Created: w.created, Revision: w.revision, Status: status})
		}
	}
	return writes
}
