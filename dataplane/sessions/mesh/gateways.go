package mesh

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/warren-rde/warren/internal/routing"
)

const (
	// delistedTimeout is how long a delisted gateway is kept although it does not answer,
	// since it may be cut off only for a while.
	delistedTimeout = time.Minute
	// maxDelisted bounds how many gateways are asked for an agent that is nowhere.
	maxDelisted = 16
)

// A gatewayList has the other gateways. It keeps those that drop off the control plane's
// list, because such a gateway may have lost only the control plane and still hold agents.
type gatewayList struct {
	mu sync.Mutex
	// These two are replaced and never changed, so callers may keep them.
	listed     []routing.Endpoint
	delisted   []routing.Endpoint   // the newest first
	delistedAt map[string]time.Time // by gateway ID
}

func (l *gatewayList) get() (listed, delisted []routing.Endpoint) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.listed, l.delisted
}

// set takes the control plane's list.
func (l *gatewayList) set(listed []routing.Endpoint) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delisted := slices.DeleteFunc(slices.Concat(l.listed, l.delisted), func(old routing.Endpoint) bool {
		// An address that is listed again belongs to the same gateway, or to its successor.
		return slices.ContainsFunc(listed, func(e routing.Endpoint) bool { return e.Address == old.Address })
	})
	l.listed, l.delisted = listed, delisted[:min(len(delisted), maxDelisted)]

	delistedAt := map[string]time.Time{}
	for _, e := range l.delisted {
		delistedAt[e.GatewayID] = cmp.Or(l.delistedAt[e.GatewayID], time.Now())
	}
	l.delistedAt = delistedAt
}

// markUnreachable notes a failed attempt to connect. A refused one shows that nothing listens
// at that address any more.
func (l *gatewayList) markUnreachable(id string, refused bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at, ok := l.delistedAt[id]; ok && (refused || time.Since(at) > delistedTimeout) {
		delete(l.delistedAt, id)
		l.delisted = slices.DeleteFunc(slices.Clone(l.delisted), func(e routing.Endpoint) bool { return e.GatewayID == id })
	}
}

func (l *gatewayList) isDelisted(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, ok := l.delistedAt[id]
	return ok
}
