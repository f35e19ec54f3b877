package tunnel

import (
	"cmp"
	"strings"
)

// The rule that bounds a receiver's memory. A stream may always have floor
// bytes sent and not yet credited, so that no stream can block another. What it
// has beyond that is borrowed from one pool for the session and direction.
const (
	floor    = 16 << 10
	poolSize = 64 << 20
	// connectPool takes its place on a user's connection, of which there are many.
	connectPool = 1 << 20
	// maxLoan fills a 300 Mbit/s link with a 100 ms round trip.
	maxLoan = 4 << 20
	// firstWindow is yamux's window until the other end has accepted a stream.
	firstWindow = 256 << 10
)

// A budget is the pool of one direction. The sender consults its own before it
// writes; an idle stream therefore costs nothing, and a new one needs no round
// trips to get up to speed.
type budget struct {
	borrowed  int
	borrowers int
	members   int // streams, if it is a group's
	pool      int // if it is not poolSize
}

func (b *budget) size() int { return cmp.Or(b.pool, poolSize) }

// add changes by n the bytes that one stream holds.
func (b *budget) add(held *int, n int) {
	before, after := max(*held-floor, 0), max(*held+n-floor, 0)
	*held += n
	b.borrowed += after - before
	b.borrowers += min(after, 1) - min(before, 1)
}

// room returns how much more may be sent on a stream that holds held bytes.
//
// The k-th borrower may take a sixth of the pool divided by k. A stalled stream
// never repays, but these loans add up so slowly that a hundred stalled ones
// still leave the next a useful window.
func (b *budget) room(held int) int {
	borrowers, loan := b.borrowers, max(held-floor, 0)
	if loan == 0 {
		borrowers++
	}
	limit := min(maxLoan, poolSize/6/borrowers, loan+b.size()-b.borrowed)
	return max(floor+limit-held, 0)
}

// join moves a stream between gateways, which has sent nothing yet, to the budget
// of the group that its name starts with.
func (s *Stream) join(name string) {
	session := s.session
	if session.name != mesh {
		return
	}
	session.mu.Lock()
	defer session.mu.Unlock()
	if session.groups == nil {
		session.groups = map[string]*budget{}
	}
	s.group, _, _ = strings.Cut(name, " ")
	if s.out = session.groups[s.group]; s.out == nil {
		s.out = new(budget)
		session.groups[s.group] = s.out
	}
	s.out.members++
}
