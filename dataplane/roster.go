package dataplane

import (
	"slices"
	"sync"
	"time"

	"github.com/warren-rde/warren/internal/routing"
)

const (
	// A stray that does not answer may only be cut off for a while.
	strayPatience = time.Minute
	// maxStrays bounds how many gateways are asked for an agent that is nowhere.
	maxStrays = 16
)

// A roster knows the other gateways. One that drops off the control plane's list
// is a stray: it may have exited, but may as well have lost only the control
// plane and go on holding agents.
type roster struct {
	mu     sync.Mutex
	listed []routing.Endpoint // replaced, never changed
	strays []routing.Endpoint // likewise; the newest is first
	since  map[string]time.Time
}

func (r *roster) get() (listed, strays []routing.Endpoint) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.listed, r.strays
}

// set takes the control plane's list.
func (r *roster) set(listed []routing.Endpoint) {
	r.mu.Lock()
	defer r.mu.Unlock()
	strays := slices.DeleteFunc(slices.Concat(r.listed, r.strays), func(old routing.Endpoint) bool {
		// An address that is listed again is the same gateway's, or its successor's.
		return slices.ContainsFunc(listed, func(e routing.Endpoint) bool { return e.Address == old.Address })
	})
	r.listed, r.strays = listed, strays[:min(len(strays), maxStrays)]

	since := map[string]time.Time{}
	for _, e := range r.strays {
		if since[e.GatewayID] = r.since[e.GatewayID]; since[e.GatewayID].IsZero() {
			since[e.GatewayID] = time.Now()
		}
	}
	r.since = since
}

// unreachable notes a failed attempt to connect, which was refused if nothing
// listens at that address any more.
func (r *roster) unreachable(id string, refused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if since, stray := r.since[id]; stray && (refused || time.Since(since) > strayPatience) {
		delete(r.since, id)
		r.strays = slices.DeleteFunc(slices.Clone(r.strays), func(e routing.Endpoint) bool { return e.GatewayID == id })
	}
}

func (r *roster) isStray(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, stray := r.since[id]
	return stray
}

// size counts the listed gateways, this one too.
func (r *roster) size() int {
	listed, _ := r.get()
	return len(listed) + 1
}
