package dataplane

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/routing"
)

// A workload is all that a gateway has to do with one RDEAgent. It lives as
// long as that does, through any change of its configuration.
type workload struct {
	gateway *Gateway
	id      string
	uid     string
	policy  atomic.Pointer[policy] // written under mu
	// admissions keeps an agent in a loop from flooding the control plane.
	admissions *rate.Limiter

	mu      sync.Mutex
	removed bool

	// The ways to the agent: see reach.go.
	sessions  []*session         // here, oldest first
	endpoints []routing.Endpoint // everywhere, as xDS last said
	ways      []way              // derived from the two above
	changed   chan struct{}      // closed when ways or sleep change; made on demand
	there     bool               // the agent is connected, as far as is known
	lastSeen  time.Time          // when that was last so

	// Of sleep: see wake.go.
	waiting, reloading int
	failedAt           time.Time

	pools map[poolKey]*pool

	visits  map[*visit]struct{}
	load    load
	clients map[client]load
}

// newWorkload returns a workload that needs a policy. With expected, its agent
// may have been connected before this gateway started, and be about to return.
func newWorkload(g *Gateway, id, uid string, expected bool) *workload {
	w := &workload{gateway: g, id: id, uid: uid, admissions: rate.NewLimiter(10, 50)}
	if expected {
		w.lastSeen = time.Now()
	}
	return w
}

// setPolicy closes what the new policy does not allow, and nothing else.
func (w *workload) setPolicy(workload *gatewaypb.Workload) {
	next := newPolicy(workload)
	w.mu.Lock()
	defer w.mu.Unlock()
	if old := w.policy.Swap(next); old != nil && (old.GetSleep() != nil || next.GetSleep() != nil) {
		w.followSleep(old.GetSleep(), next.GetSleep())
		w.signalChange()
	}
	w.evictVisits()
	w.retirePools(func(key poolKey) bool { return key.port != next.port(key.service) })
	for _, s := range w.sessions {
		if !next.hasToken(s.tokenHash) {
			s.evict("its token was revoked")
		}
	}
	w.reconsider()
}

func (w *workload) setEndpoints(endpoints []routing.Endpoint) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.endpoints = endpoints
	w.reconsider()
}

// remove closes everything, for good. It returns the last endpoints.
func (w *workload) remove() []routing.Endpoint {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.removed = true
	if w.policy.Load().GetSleep() != nil {
		w.gateway.uplink.EndWake(w.uid)
	}
	w.signalChange()
	for v := range w.visits {
		v.cancel()
	}
	for _, s := range w.sessions {
		s.evict("its RDEAgent is gone from this gateway")
	}
	w.retirePools(func(poolKey) bool { return true })
	w.reconsider()
	return w.endpoints
}

// tellAgents sends each agent the present state.
func (w *workload) tellAgents() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reconsider()
}

// retireAgents has each session close when its streams have ended.
func (w *workload) retireAgents() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.sessions {
		s.leaving = true
	}
	w.reconsider()
}
