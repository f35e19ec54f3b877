package workloads

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/warren-rde/warren/controlplane/sleep"
)

const (
	// AnnouncementTimeout is how long agents have to agree to sleep.
	AnnouncementTimeout = 5 * time.Second
	// endTimeout is how long an ended agent may hold up a wake. If it is only slow to go, a second stop does no harm.
	endTimeout = time.Minute
)

// A Record is what is stored about one RDEAgent's sleep.
type Record struct {
	// Name is empty, and Target is zero, if the RDEAgent does not exist.
	Name types.NamespacedName
	Target
	// Revision is that of the stored State, and RequestRevision that of a user's pending request.
	// Each is zero if there is none.
	Revision, RequestRevision int64
	// UserWakes says that the pending request is for a wake.
	UserWakes bool
	// ShownStopped says that the stored status shows the workload as stopped.
	ShownStopped bool
}

// A Decision is a State to store.
type Decision struct {
	UID types.UID
	// Record is what the decision was made from.
	Record Record
	// Next is nil if the RDEAgent is gone, and its State is to be deleted.
	Next *State
	// Answered, unless zero, is the revision of the user's request that this decision deals with.
	Answered int64
}

// A Planner calls Decide for each RDEAgent that has changed, during one term of leadership. It
// remembers no decision, so the Records must show one batch before the next is planned. It is not
// safe for concurrent use.
type Planner struct {
	lookUp func(types.UID) Record
	stale  *workqueue.Typed[types.UID]

	waits        map[types.UID]wait
	observations map[types.UID]Observation
	// spared has the workloads that a dry run has already reported as idle.
	spared map[types.UID]bool
}

// A wait for agents is timed from when this leader first saw it, by its own clock.
type wait struct {
	state    State
	deadline time.Time
}

// NewPlanner returns a Planner with nothing to review.
func NewPlanner(lookUp func(types.UID) Record) *Planner {
	return &Planner{
		lookUp: lookUp, stale: workqueue.NewTyped[types.UID](),
		waits: map[types.UID]wait{}, observations: map[types.UID]Observation{}, spared: map[types.UID]bool{},
	}
}

// Review queues an RDEAgent for the next batch. It does nothing on a nil Planner.
func (p *Planner) Review(uid types.UID) {
	if p != nil {
		p.stale.Add(uid)
	}
}

// Observe records what the runtime has found.
func (p *Planner) Observe(uid types.UID, observation Observation) {
	if observation.Finding == NoFinding {
		observation = Observation{}
	}
	if p.observations[uid] != observation {
		p.observations[uid] = observation
		p.Review(uid)
	}
}

// Idle reports whether there is nothing to review.
func (p *Planner) Idle() bool { return p.stale.Len() == 0 }

// Next returns up to limit decisions. It also returns the workloads that have just become idle
// enough to sleep in a dry run.
func (p *Planner) Next(now time.Time, limit int) (decisions []Decision, spared []types.NamespacedName) {
	for uid, w := range p.waits {
		if now.After(w.deadline) {
			p.Review(uid)
		}
	}
	for len(decisions) < limit && !p.Idle() {
		uid, _ := p.stale.Get()
		p.stale.Done(uid)
		r := p.lookUp(uid)
		if r.Name.Name == "" {
			delete(p.waits, uid)
			delete(p.observations, uid)
			delete(p.spared, uid)
			if r.Revision != 0 || r.RequestRevision != 0 {
				decisions = append(decisions, Decision{UID: uid, Record: r, Answered: r.RequestRevision})
			}
			continue
		}

		r.Observation, r.Overdue = p.observations[uid], p.overdue(uid, r.Target, now)
		next, answered := Decide(r.Target), r.RequestRevision
		if r.UserWakes && next.Phase == sleep.Asleep && !r.Suspended {
			answered = 0 // A request to wake stays pending until it can be granted.
		}
		if next != r.State || answered != 0 {
			decisions = append(decisions, Decision{UID: uid, Record: r, Next: new(next), Answered: answered})
		}

		if !r.DryRun || next.Phase != sleep.Awake || !r.wouldSleep() {
			delete(p.spared, uid)
		} else if !p.spared[uid] {
			p.spared[uid] = true
			spared = append(spared, r.Name)
		}
	}
	return decisions, spared
}

func (p *Planner) overdue(uid types.UID, t Target, now time.Time) bool {
	timeout := AnnouncementTimeout
	if t.hasOnlyEndedAgents() {
		timeout = endTimeout
	} else if t.State.Phase != sleep.Announced {
		delete(p.waits, uid)
		return false
	}
	if p.waits[uid].state != t.State {
		p.waits[uid] = wait{t.State, now.Add(timeout)}
	}
	return now.After(p.waits[uid].deadline)
}
