package access

import (
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/listen"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/gatewaypb"
)

const (
	// minClientShare is the least to which many gateways reduce a client's limit.
	minClientShare = 1000
	// These bound the Buffered connections of one workload, and of one client of it.
	maxBuffered       = 2048
	maxClientBuffered = 1280
	// maxClientConnects bounds one client's connections to a workload by "warren connect".
	// Each can make the gateway buffer a megabyte.
	maxClientConnects = 256
)

// A Workload admits the connections to one RDEAgent. It keeps them, to bound their number
// and to end those that stop being allowed.
type Workload struct {
	authorizer *Authorizer
	policy     atomic.Pointer[route.Policy] // written under mu

	mu          sync.Mutex
	removed     bool
	connections map[*Connection]struct{}
	total       counts
	byClient    map[client]counts
}

// A client is a user if the connection has a valid token, and otherwise a network. It is
// zero if neither is known.
type client struct {
	user    string
	network netip.Prefix
}

func clientOf(c *Connection) client {
	if c.user != nil {
		return client{user: c.user.User}
	}
	return client{network: listen.ClientNetwork(c.Client)}
}

// counts has a number of connections for each limit.
type counts struct{ all, buffered, connects int }

// plus returns the counts with n more connections like c.
func (old counts) plus(c *Connection, n int) counts {
	old.all += n
	if c.Buffered {
		old.buffered += n
	}
	if c.Buffered && c.Protocol != gatewaypb.Protocol_PROTOCOL_HTTP {
		old.connects += n
	}
	return old
}

// NewWorkload returns a Workload without connections.
func (a *Authorizer) NewWorkload(policy *route.Policy) *Workload {
	w := &Workload{authorizer: a}
	w.policy.Store(policy)
	return w
}

// Policy returns the current policy.
func (w *Workload) Policy() *route.Policy { return w.policy.Load() }

// Enter admits a connection, or says why not. After an admission, the caller must call Leave.
func (w *Workload) Enter(c *Connection) *problem.Problem {
	if refused := w.add(c); refused != nil {
		return refused
	}
	w.authorizer.Metrics.Opened(c.Protocol)
	w.authorizer.audit(c, nil)
	return nil
}

func (w *Workload) add(c *Connection) *problem.Problem {
	a, who := w.authorizer, clientOf(c)
	clientLimit := a.MaxClientConnections
	if c.Protocol == gatewaypb.Protocol_PROTOCOL_HTTP {
		// The gateway that holds the agent counts a client's TCP connections through all
		// gateways. It cannot see whose requests a pooled stream carries, so for HTTP each
		// gateway allows a share of the limit.
		clientLimit = max(clientLimit/a.Gateways(), min(clientLimit, minClientShare))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if refused := w.check(c); refused != nil {
		return refused
	}
	total, own := w.total.plus(c, 1), w.byClient[who].plus(c, 1)
	switch {
	case who != (client{}) && (own.all > clientLimit || own.buffered > maxClientBuffered || own.connects > maxClientConnects):
		return problem.ClientLimit
	case total.all > a.MaxConnections || total.buffered > maxBuffered:
		return problem.WorkloadLimit
	case c.Protocol != Forwarded && !a.Sockets.HasRoomForUser():
		return problem.NoDescriptors
	}
	if w.connections == nil {
		w.connections, w.byClient = map[*Connection]struct{}{}, map[client]counts{}
	}
	w.connections[c] = struct{}{}
	w.total, w.byClient[who] = total, own
	return nil
}

// Leave forgets a connection that Enter admitted.
func (w *Workload) Leave(c *Connection) {
	who := clientOf(c)
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.connections, c)
	w.total, w.byClient[who] = w.total.plus(c, -1), w.byClient[who].plus(c, -1)
	if w.byClient[who].all == 0 {
		delete(w.byClient, who)
	}
	w.authorizer.Metrics.Closed(c.Protocol)
}

// Check returns why a connection is not allowed any more, or nil.
func (w *Workload) Check(c *Connection) *problem.Problem {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.check(c)
}

// check is Check for a caller that holds mu.
func (w *Workload) check(c *Connection) *problem.Problem {
	if w.removed {
		return problem.NoSuchHost
	}
	return w.authorizer.check(w.Policy(), c)
}

// SetMovable makes a connection Movable that has entered.
func (w *Workload) SetMovable(c *Connection) {
	w.mu.Lock()
	defer w.mu.Unlock()
	c.Movable = true
}

// Connections returns how many connections that are not Movable have entered and not left.
func (w *Workload) Connections() (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for c := range w.connections {
		if !c.Movable {
			n++
		}
	}
	return n
}

// CancelAll cancels the connections that have entered, although they are allowed.
func (w *Workload) CancelAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for c := range w.connections {
		c.Cancel()
	}
}

// SetPolicy cancels the connections that the new policy does not allow, and no others. It
// then calls beforeAdmitting, and admits no connection until that has returned.
func (w *Workload) SetPolicy(policy *route.Policy, beforeAdmitting func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.policy.Store(policy)
	w.cancelDisallowed()
	beforeAdmitting()
}

// Recheck cancels the connections whose tokens have been revoked.
func (w *Workload) Recheck() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cancelDisallowed()
}

// Remove cancels all connections, and refuses any more.
func (w *Workload) Remove() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.removed = true
	w.cancelDisallowed()
}

func (w *Workload) cancelDisallowed() {
	for c := range w.connections {
		if w.check(c) != nil {
			c.Cancel()
		}
	}
}
