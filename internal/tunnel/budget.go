package tunnel

import (
	"cmp"
	"strings"
	"sync/atomic"
)

// These limits bound a receiver's memory. A stream may always have minWindow bytes sent and not
// yet credited, so that no stream can block another. It borrows anything beyond that from one pool
// for the session and direction.
const (
	minWindow = 16 << 10
	poolSize  = 64 << 20
	// connectPool replaces poolSize on users' connections, because there are many of those.
	connectPool = 1 << 20
	// maxBorrowed fills a 300 Mbit/s link with a 100 ms round trip.
	maxBorrowed = 4 << 20
	// initialWindow is yamux's window until the other end has accepted a stream.
	initialWindow = 256 << 10
)

// A budget is the pool of one direction. The sender consults its own before it
// writes; an idle stream therefore costs nothing, and a new one needs no round
// trips to get up to speed.
type budget struct {
	borrowed  int
	borrowers int
	members   int // the number of streams, in a group's budget
	pool      int // zero means poolSize
	// detached, if set, is what connections without a path hold of the same pool.
	detached *atomic.Int64
}

func (b *budget) size() int { return cmp.Or(b.pool, poolSize) }

// add changes by n the bytes that one stream holds.
func (b *budget) add(held *int, n int) {
	before, after := max(*held-minWindow, 0), max(*held+n-minWindow, 0)
	*held += n
	b.borrowed += after - before
	b.borrowers += min(after, 1) - min(before, 1)
}

// available returns how much more may be sent on a stream that holds held bytes.
//
// The k-th borrower may take a sixth of the pool divided by k. A stalled stream never gives its
// share back, but these shares add up so slowly that a hundred stalled streams still leave the
// next one a useful window.
func (b *budget) available(held int) int {
	borrowers, extra := b.borrowers, max(held-minWindow, 0)
	if extra == 0 {
		borrowers++
	}
	free := b.size() - b.borrowed
	if b.detached != nil {
		free -= int(b.detached.Load())
	}
	limit := min(maxBorrowed, poolSize/6/borrowers, max(extra+free, 0))
	return max(minWindow+limit-held, 0)
}

// joinGroup moves a new stream between gateways to the budget of its group, which is the first
// word of its name. The stream must not have sent anything yet.
func (s *Stream) joinGroup(name string) {
	session := s.session
	if session.kind != kindMesh {
		return
	}
	session.mu.Lock()
	defer session.mu.Unlock()
	if session.groups == nil {
		session.groups = map[string]*budget{}
	}
	s.group, _, _ = strings.Cut(name, " ")
	if session.groups[s.group] == nil {
		session.groups[s.group] = new(budget)
	}
	s.out = session.groups[s.group]
	s.out.members++
}
