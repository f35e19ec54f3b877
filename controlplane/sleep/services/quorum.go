package services

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/warren-rde/warren/internal/coordination"
)

// notReadyGracePeriod is how long a node that is not Ready may still have clients on it.
const notReadyGracePeriod = time.Minute

// A quorum tracks the nodes that must agree before anything sleeps.
type quorum struct {
	// alone means that the other nodes' daemons do not share this etcd.
	alone bool
	// nodes has, for each node, when the leader first saw it not Ready, or zero.
	nodes      map[string]time.Time
	heartbeats map[string]coordination.Heartbeat
	// watching is each node's last WatchingSince, and outlasts its heartbeat.
	watching map[string]time.Time
	// lastGap is when the leader last learnt that a node had missed traffic. No idle time starts
	// before it.
	lastGap time.Time
}

func newQuorum(alone bool, now time.Time) *quorum {
	return &quorum{
		alone: alone, lastGap: now,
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
		q.lastGap = now
	}
	q.watching[name] = heartbeat.WatchingSince
}

// A verdict sums up the nodes' heartbeats.
type verdict struct {
	// blocked says why nothing may sleep. It is the zero problem otherwise.
	blocked problem
	// agreed is the revision that all nodes have agreed to. slowest is a node that has agreed to no
	// later one.
	agreed  int64
	slowest string
}

func (q *quorum) verdict(now time.Time) verdict {
	if q.alone && len(q.nodes) > 1 {
		return verdict{blocked: *problemf(reasonSeveralNodes, "The cluster has %d nodes, and without coordination a daemon sees the traffic of only its own.", len(q.nodes))}
	}
	for _, name := range slices.Sorted(maps.Keys(q.nodes)) {
		notReady := q.nodes[name]
		if _, heard := q.heartbeats[name]; !heard && (notReady.IsZero() || now.Sub(notReady) < notReadyGracePeriod) {
			return verdict{blocked: *problemf("NodeSilent", "The daemon of the node %s is silent. If that node is to have none, label it %s=true.", name, exemptLabel)}
		}
	}
	if len(q.heartbeats) == 0 {
		return verdict{blocked: *problemf("NodeSilent", "No node has a daemon.")}
	}
	v := verdict{agreed: math.MaxInt64}
	for _, name := range slices.Sorted(maps.Keys(q.heartbeats)) {
		heartbeat := q.heartbeats[name]
		if heartbeat.Problem != "" {
			return verdict{blocked: *problemf("NodeBlind", "The daemon of the node %s misses traffic: %.500s.", name, heartbeat.Problem)}
		}
		if heartbeat.Agreed < v.agreed {
			v.agreed, v.slowest = heartbeat.Agreed, name
		}
	}
	return v
}
