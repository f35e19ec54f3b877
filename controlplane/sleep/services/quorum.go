package services

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/warren-rde/warren/internal/coordination"
)

// notReadyPatience is how long a node that is not Ready may still have clients on it.
const notReadyPatience = time.Minute

// A quorum is the nodes whose word is needed before anything sleeps.
type quorum struct {
	// alone means that only this node's daemon can be heard.
	alone bool
	// nodes has the time since which each has been seen not Ready, or zero.
	nodes      map[string]time.Time
	heartbeats map[string]coordination.Heartbeat
	// watching is each node's last WatchingSince, and outlasts its heartbeat.
	watching map[string]time.Time
	// blindAt is when some node last owned up to a gap. No idle time starts before it.
	blindAt time.Time
}

func newQuorum(alone bool, now time.Time) *quorum {
	return &quorum{
		alone: alone, blindAt: now,
		nodes: map[string]time.Time{}, heartbeats: map[string]coordination.Heartbeat{}, watching: map[string]time.Time{},
	}
}

func (q *quorum) setNode(name string, ready bool, now time.Time) {
	if ready {
		q.nodes[name] = time.Time{}
	} else if q.nodes[name].IsZero() {
		q.nodes[name] = now
	}
}

func (q *quorum) removeNode(name string) {
	delete(q.nodes, name)
	delete(q.watching, name)
}

func (q *quorum) setHeartbeat(name string, heartbeat *coordination.Heartbeat, now time.Time) {
	if heartbeat == nil {
		delete(q.heartbeats, name)
		return
	}
	q.heartbeats[name] = *heartbeat
	// A node that has just joined has missed nothing.
	if since, known := q.watching[name]; known && !since.Equal(heartbeat.WatchingSince) {
		q.blindAt = now
	}
	q.watching[name] = heartbeat.WatchingSince
}

// A verdict is the nodes' joint word.
type verdict struct {
	// blocked has no reason unless nothing may sleep.
	blocked problem
	// agreed is the revision that all have agreed to, and slowest a node that has got no further.
	agreed  int64
	slowest string
}

func (q *quorum) verdict(now time.Time) verdict {
	if q.alone && len(q.nodes) > 1 {
		return verdict{blocked: *problemf(reasonSeveralNodes, "The cluster has %d nodes, and without coordination a daemon sees the traffic of only its own.", len(q.nodes))}
	}
	for _, name := range slices.Sorted(maps.Keys(q.nodes)) {
		notReady := q.nodes[name]
		if _, heard := q.heartbeats[name]; !heard && (notReady.IsZero() || now.Sub(notReady) < notReadyPatience) {
			return verdict{blocked: *problemf("NodeSilent", "The daemon of the node %s is silent. If that node is to have none, label it %s=true.", name, exemptLabel)}
		}
	}
	if len(q.heartbeats) == 0 {
		return verdict{blocked: *problemf("NodeSilent", "No node has a daemon.")}
	}
	v := verdict{agreed: math.MaxInt64}
	for _, name := range slices.Sorted(maps.Keys(q.heartbeats)) {
		if heartbeat := q.heartbeats[name]; heartbeat.Problem != "" {
			return verdict{blocked: *problemf("NodeBlind", "The daemon of the node %s misses traffic: %.500s.", name, heartbeat.Problem)}
		} else if heartbeat.Agreed < v.agreed {
			v.agreed, v.slowest = heartbeat.Agreed, name
		}
	}
	return v
}
