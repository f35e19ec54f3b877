package dataplane

import (
	"maps"
	"slices"
	"sync"

	"github.com/warren-rde/warren/dataplane/access"
	httpproxy "github.com/warren-rde/warren/dataplane/proxy/http"
	tcpproxy "github.com/warren-rde/warren/dataplane/proxy/tcp"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/dataplane/sessions"
	"github.com/warren-rde/warren/internal/routing"
)

// A workload joins the state that each stage keeps for one RDEAgent. A connection looks up
// all parts at once, so it cannot be authorised for one RDEAgent and reach a later one of
// the same name.
type workload struct {
	access   *access.Workload
	sessions *sessions.Workload
	pools    *httpproxy.Pools
}

// setPolicy changes access first, so that a client who is cut off learns why, and not only
// that the tunnel closed. Pools come last, so that new streams follow the agent's new ports.
func (w workload) setPolicy(policy *route.Policy) {
	old := w.access.Policy()
	w.access.SetPolicy(policy)
	w.sessions.SetPolicy(policy)
	w.pools.RetireChanged(old, policy)
}

// remove closes everything, in the same order as setPolicy. It returns the last endpoints.
func (w workload) remove() []routing.Endpoint {
	w.access.Remove()
	endpoints := w.sessions.Remove()
	w.pools.RetireAll()
	return endpoints
}

// A workloadTable has the workloads by their IDs, which are their clusters' names.
type workloadTable struct {
	mu   sync.RWMutex
	byID map[string]workload
}

// set stores a workload, or for the zero value deletes one.
func (t *workloadTable) set(id string, w workload) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w == (workload{}) {
		delete(t.byID, id)
	} else {
		t.byID[id] = w
	}
}

func (t *workloadTable) get(id string) (workload, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	w, ok := t.byID[id]
	return w, ok
}

func (t *workloadTable) all() []workload {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.byID))
}

func (t *workloadTable) forTCP(id string) (tcpproxy.Workload, bool) {
	w, ok := t.get(id)
	return tcpproxy.Workload{Access: w.access, Sessions: w.sessions}, ok
}

func (t *workloadTable) forHTTP(id string) (httpproxy.Workload, bool) {
	w, ok := t.get(id)
	return httpproxy.Workload{Access: w.access, Sessions: w.sessions, Pools: w.pools}, ok
}
