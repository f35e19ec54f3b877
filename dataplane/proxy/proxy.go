// Package proxy has what the gateway's last stages, proxy/http and proxy/tcp, share: the
// earlier stages through which they take a connection, and each workload's part of those.
package proxy

import (
	"maps"
	"slices"
	"sync"

	"github.com/warren-rde/warren/dataplane/access"
	"github.com/warren-rde/warren/dataplane/internal/instance"
	"github.com/warren-rde/warren/dataplane/listen"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/dataplane/sessions"
)

// Stages are a gateway's stages, in the order in which traffic passes through them.
type Stages struct {
	*instance.Instance
	Listeners  *listen.Server
	Routes     *route.Table
	Authorizer *access.Authorizer
	Agents     *sessions.Agents
	// Upstreams takes the place of workloads if the xDS server is foreign, and is otherwise nil.
	Upstreams *route.Upstreams

	mu        sync.RWMutex
	workloads map[string]*Workload // by ID, which is the cluster's name
}

// A Workload joins the state that each stage keeps for one RDEAgent. A connection looks up
// all parts at once, so it cannot be authorised for one RDEAgent and reach a later one of
// the same name. Each part has a lock, and those are taken in the order of these fields.
type Workload struct {
	Access   *access.Workload
	Sessions *sessions.Workload
	Pools    Pools
}

// Pools keep a workload's streams for reuse. The HTTP proxy makes them.
type Pools interface {
	RetireAll()
	RetireChanged(old, next *route.Policy)
}

// Workload returns a cluster's workload, or nil.
func (s *Stages) Workload(id string) *Workload {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.workloads[id]
}

// Workloads returns all workloads.
func (s *Stages) Workloads() []*Workload {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.workloads))
}

// SetWorkload creates, updates or replaces a workload. Calls of it and of RemoveWorkload must not overlap.
func (s *Stages) SetWorkload(id string, policy *route.Policy, newPools func() Pools) {
	old := s.Workload(id)
	if old != nil && old.Sessions.UID() == policy.GetUid() {
		old.SetPolicy(policy)
		s.Agents.Reindex(old.Sessions, old.Sessions)
		return
	}
	pools := newPools()
	next := &Workload{s.Authorizer.NewWorkload(policy), s.Agents.NewWorkload(id, policy, pools.RetireAll), pools}
	var replaced *sessions.Workload
	if old != nil {
		old.close()
		replaced = old.Sessions
		next.Sessions.SetEndpoints(replaced.Endpoints()) // They belong to the name, and xDS will not send them again.
	}
	s.mu.Lock()
	if s.workloads == nil {
		s.workloads = map[string]*Workload{}
	}
	s.workloads[id] = next
	s.mu.Unlock()
	s.Agents.Reindex(replaced, next.Sessions)
}

// RemoveWorkload closes a workload's connections and sessions, if it exists.
func (s *Stages) RemoveWorkload(id string) {
	old := s.Workload(id)
	if old == nil {
		return
	}
	old.close()
	s.mu.Lock()
	delete(s.workloads, id)
	s.mu.Unlock()
	s.Agents.Reindex(old.Sessions, nil)
}

// CloseWorkloads closes all connections and sessions when the gateway stops.
func (s *Stages) CloseWorkloads() {
	for _, w := range s.Workloads() {
		w.close()
	}
}

// SetPolicy changes access first, so that a client who is cut off learns why, and not only
// that the tunnel closed. Pools come last, so that new streams follow the agent's new ports.
// Nobody is admitted meanwhile, or the new rules could let a client in to a service's old port.
func (w *Workload) SetPolicy(policy *route.Policy) {
	old := w.Access.Policy()
	w.Access.SetPolicy(policy, func() {
		w.Sessions.SetPolicy(policy)
		w.Pools.RetireChanged(old, policy)
	})
}

// close ends everything, in the same order as SetPolicy.
func (w *Workload) close() {
	w.Access.Remove()
	w.Sessions.Remove()
	w.Pools.RetireAll()
}
