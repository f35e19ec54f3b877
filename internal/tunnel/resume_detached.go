package tunnel

import (
	"container/list"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/warren-rde/warren/internal/notify"
)

// These limit one workload's detached connections. Those of plain clients count only against
// the first, because their gateway limits their number and keeps them only briefly.
const (
	maxDetachedBorrowed = poolSize / 4
	maxDetachedPerUser  = 256
	maxDetached         = 1024
	// maxGrantBytes is the most of different grants that fits in an agent's state.
	maxGrantBytes = maxMessage / 2
)

// Detached is the set of one workload's connections that have no path. It ends the oldest to stay
// within its limits. The zero value is ready to use.
type Detached struct {
	// borrowed is how much of the pool the connections hold for replay. It is written under mu.
	borrowed atomic.Int64

	mu         notify.Mutex // its waiters wait for grants to change
	order      list.List    // of *detachedConn, the oldest first
	byConn     map[*Resumable]*list.Element
	users      int // how many have a grant
	byUser     map[string]int
	byGrant    map[string]int
	grantBytes int
}

type detachedConn struct {
	conn        *Resumable
	user, grant string
	borrowed    int64
}

// ShareBudget takes what the connections hold out of the credit of a session to the same workload.
func (d *Detached) ShareBudget(s *Session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.out.detached = &d.borrowed
}

// update makes r a member if it is detached, and otherwise not.
func (d *Detached) update(r *Resumable, user string, grant []byte) {
	d.mu.Lock()
	r.mu.Lock()
	detached, held := r.path == nil && !r.ended, r.replay.end-r.replay.start
	r.mu.Unlock()
	var surplus []*Resumable
	if element := d.byConn[r]; element != nil && !detached {
		d.remove(element)
	} else if element == nil && detached {
		d.add(&detachedConn{r, user, string(grant), max(held-minWindow, 0)})
		for element := d.oldestOverLimit(user); element != nil; element = d.oldestOverLimit(user) {
			surplus = append(surplus, d.remove(element))
		}
	}
	d.mu.Unlock()
	for _, r := range surplus {
		r.end(Evicted, true)
	}
}

func (d *Detached) add(c *detachedConn) {
	if d.byConn == nil {
		d.byConn, d.byUser, d.byGrant = map[*Resumable]*list.Element{}, map[string]int{}, map[string]int{}
	}
	d.byConn[c.conn] = d.order.PushBack(c)
	d.count(c, 1)
}

func (d *Detached) remove(element *list.Element) *Resumable {
	c := d.order.Remove(element).(*detachedConn)
	delete(d.byConn, c.conn)
	d.count(c, -1)
	return c.conn
}

// count adds a connection to the totals, or with -1 takes it out.
func (d *Detached) count(c *detachedConn, n int) {
	d.borrowed.Add(int64(n) * c.borrowed)
	if c.grant == "" {
		return
	}
	d.users += n
	if d.byUser[c.user] += n; d.byUser[c.user] == 0 {
		delete(d.byUser, c.user)
	}
	if d.byGrant[c.grant] += n; d.byGrant[c.grant] == max(n, 0) {
		d.grantBytes += n * len(c.grant)
		d.mu.Broadcast()
	}
	if d.byGrant[c.grant] == 0 {
		delete(d.byGrant, c.grant)
	}
}

// oldestOverLimit returns the oldest connection that counts against a limit which has been
// passed, or nil. Only one user can be over theirs.
func (d *Detached) oldestOverLimit(user string) *list.Element {
	var counts func(*detachedConn) bool
	switch {
	case d.byUser[user] > maxDetachedPerUser:
		counts = func(c *detachedConn) bool { return c.grant != "" && c.user == user }
	case d.users > maxDetached || d.grantBytes > maxGrantBytes || len(d.byGrant) > MaxGrants:
		counts = func(c *detachedConn) bool { return c.grant != "" }
	case d.borrowed.Load() > maxDetachedBorrowed:
		counts = func(c *detachedConn) bool { return c.borrowed > 0 }
	default:
		return nil
	}
	element := d.order.Front()
	for !counts(element.Value.(*detachedConn)) {
		element = element.Next()
	}
	return element
}

// Len returns the number of connections.
func (d *Detached) Len() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.order.Len()
}

// Grants returns the connections' different grants, and a channel that is closed when those change.
func (d *Detached) Grants() (grants [][]byte, changed <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, grant := range slices.Sorted(maps.Keys(d.byGrant)) {
		grants = append(grants, []byte(grant))
	}
	return grants, d.mu.Changed()
}

// Revoke ends the connections whose grants have one of the digests.
func (d *Detached) Revoke(digests []string) {
	if len(digests) > 0 {
		d.revoke(func(grant string) bool { return grant != "" && slices.Contains(digests, Digest(grant)) })
	}
}

// RevokeAll ends all connections.
func (d *Detached) RevokeAll() { d.revoke(func(string) bool { return true }) }

func (d *Detached) revoke(match func(grant string) bool) {
	d.mu.Lock()
	var revoked []*Resumable
	for r, element := range d.byConn {
		if match(element.Value.(*detachedConn).grant) {
			revoked = append(revoked, r)
		}
	}
	d.mu.Unlock()
	for _, r := range revoked {
		r.end(Revoked, true)
	}
}
