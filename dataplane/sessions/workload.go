package sessions

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/internal/tunnel"
)

// A Workload knows where one RDEAgent's agent is, and whether it is awake. It lives as long
// as the RDEAgent does, through any change of its configuration.
type Workload struct {
	agents  *Agents
	id, uid string
	// closeIdleStreams is called, under mu, when streams that are kept for reuse must end.
	closeIdleStreams func()
	// admissions keeps an agent that reconnects in a loop from flooding the control plane.
	admissions *rate.Limiter
	// detached has the connections that entered here from plain clients, while they wait for the agent.
	detached tunnel.Detached
	// Agents.mu guards indexedTokens.
	indexedTokens [][]byte

	// These are written under mu.
	policy atomic.Pointer[route.Policy]
	local  atomic.Bool // the first of routes is a session here

	mu        sync.Mutex
	removed   bool
	sessions  []*session         // on this gateway, the oldest first
	endpoints []routing.Endpoint // on all gateways, as xDS last said
	routes    []agentRoute       // derived from sessions and endpoints
	changed   chan struct{}      // closed when routes or sleep change; made on demand
	connected bool               // the agent has a session somewhere, as far as is known
	lastSeen  time.Time          // when connected was last true
	// waiting counts the connections that wait for a wake, and reloading the progress pages.
	waiting, reloading int
	wakeFailedAt       time.Time
}

// An agentRoute is a session on this gateway, or else another gateway that has one.
type agentRoute struct {
	session *session
	remote  routing.Endpoint
}

func (r agentRoute) isLocal() bool { return r.session != nil }

// NewWorkload returns a Workload, to which Reindex then admits agents. closeIdleStreams must not block.
func (a *Agents) NewWorkload(id string, policy *route.Policy, closeIdleStreams func()) *Workload {
	w := &Workload{agents: a, id: id, uid: policy.GetUid(), closeIdleStreams: closeIdleStreams, admissions: rate.NewLimiter(10, 50)}
	w.policy.Store(policy)
	if !a.Configured.Load() {
		// The agent may have been connected before this gateway started, and be about to return.
		w.lastSeen = time.Now()
	}
	return w
}

// UID tells the RDEAgent from an earlier or later one of the same name.
func (w *Workload) UID() string { return w.uid }

// IsLocal reports whether new streams go to a session on this gateway.
func (w *Workload) IsLocal() bool { return w.local.Load() }

// SetPolicy follows a change of sleep, and closes the sessions whose tokens the new policy lacks.
func (w *Workload) SetPolicy(policy *route.Policy) {
	w.update(func() {
		old := w.policy.Swap(policy)
		if old.GetSleep() != nil || policy.GetSleep() != nil {
			w.followSleep(old.GetSleep(), policy.GetSleep())
			w.signalChange()
		}
		for _, s := range w.sessions {
			if !hasToken(policy, s.tokenHash) {
				s.evict("its token was revoked")
			}
		}
	})
}

// SetEndpoints takes the agent's sessions on all gateways, in order of preference.
func (w *Workload) SetEndpoints(endpoints []routing.Endpoint) {
	w.update(func() { w.endpoints = endpoints })
}

// Endpoints returns what SetEndpoints was last given.
func (w *Workload) Endpoints() []routing.Endpoint {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.endpoints
}

// Remove closes all sessions, and refuses any more.
func (w *Workload) Remove() {
	w.update(func() {
		w.removed = true
		if w.policy.Load().GetSleep() != nil {
			w.agents.Uplink.EndWake(w.uid)
		}
		w.signalChange()
		for _, s := range w.sessions {
			s.evict("its RDEAgent is gone from this gateway")
		}
	})
}

// NotifyAgents sends each agent the current state, such as that the gateway is draining.
func (w *Workload) NotifyAgents() { w.update(func() {}) }

// RetireSessions has each session close when its streams have ended.
func (w *Workload) RetireSessions() {
	w.update(func() {
		for _, s := range w.sessions {
			s.leaving = true
		}
	})
}

// CountSessions returns how many sessions are not leaving, and how many there are in all.
func (w *Workload) CountSessions() (staying, all int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.sessions {
		if !s.leaving {
			staying++
		}
	}
	return staying, len(w.sessions)
}

// update runs change under mu. It then derives the routes again, and tells waiting
// connections, the agents and the control plane what is new.
func (w *Workload) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()

	routes := w.findRoutes()
	connected := len(w.endpoints) > 0 || slices.ContainsFunc(routes, agentRoute.isLocal)
	if connected || w.connected {
		w.lastSeen = time.Now()
	}
	w.connected = connected
	if !slices.Equal(routes, w.routes) {
		w.routes = routes
		w.local.Store(len(routes) > 0 && routes[0].isLocal())
		w.closeIdleStreams() // An idle stream would keep a session open that is waiting to close.
		w.signalChange()
	} else if w.policy.Load().GetSleep() != nil {
		w.signalChange() // A service may have started.
	}
	for _, s := range w.sessions {
		s.publish()
	}
}

// findRoutes lists the routes in the order in which to try them. The newest session is
// first, so an agent that reconnects serves at once, however long its old connection takes to die.
func (w *Workload) findRoutes() (routes []agentRoute) {
	if w.removed {
		return nil
	}
	// A session that xDS does not list yet is newer than all that it does.
	for _, s := range slices.Backward(w.sessions) {
		if s.usable() && !slices.ContainsFunc(w.endpoints, s.matches) {
			routes = append(routes, agentRoute{session: s})
		}
	}
	for _, e := range w.endpoints {
		if e.GatewayID != w.agents.ID {
			routes = append(routes, agentRoute{remote: e})
			continue
		}
		for _, s := range w.sessions {
			if s.usable() && s.matches(e) {
				routes = append(routes, agentRoute{session: s})
			}
		}
	}
	return routes
}

// nextChange returns a channel that signalChange closes. The caller holds mu.
func (w *Workload) nextChange() <-chan struct{} {
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	return w.changed
}

func (w *Workload) signalChange() {
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}
