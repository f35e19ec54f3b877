package listen

import (
	"container/list"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/dataplane/internal/instance"
	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/socket"
)

// Sockets keeps a gateway's listeners and accepted connections within the file descriptors
// that it can spare. It makes room by closing the connection that has been idle for longest.
// A connection is busy only while it carries something that was authorised, so an
// anonymous client cannot hold one with a request that never ends.
type Sockets struct {
	gateway  *instance.Instance
	capacity int
	warnings rate.Sometimes

	mu        sync.Mutex
	listeners int
	busy      int
	elements  map[*socket.Conn]*list.Element
	// order has the busy connections, then divider, and then the idle ones from the oldest.
	order   list.List
	divider *list.Element
}

type socketEntry struct {
	conn       *socket.Conn
	busy, used bool
}

// NewSockets returns Sockets that may use capacity descriptors.
func NewSockets(gateway *instance.Instance, capacity int) *Sockets {
	s := &Sockets{gateway: gateway, capacity: capacity, warnings: rate.Sometimes{Interval: time.Minute}, elements: map[*socket.Conn]*list.Element{}}
	s.divider = s.order.PushBack(nil)
	return s
}

// UserCapacity returns how many descriptors may be busy when a user connects to a workload.
// The rest lets agents reconnect, and users reach the API, while workloads are refused.
func (s *Sockets) UserCapacity() int { return s.capacity - min(s.capacity/8, 1024) }

// HasRoomForUser reports whether one more connection to a workload fits, and warns if not.
func (s *Sockets) HasRoomForUser() bool {
	s.mu.Lock()
	room := s.listeners+s.busy < s.UserCapacity()
	s.mu.Unlock()
	if !room {
		s.warn()
	}
	return room
}

// SetBusy says whether a connection must be kept when descriptors run short.
func (s *Sockets) SetBusy(conn *socket.Conn, busy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	element := s.elements[conn]
	if element == nil {
		return
	}
	switch entry := element.Value.(*socketEntry); {
	case busy && !entry.busy:
		entry.busy, entry.used = true, true
		s.busy++
		s.order.MoveBefore(element, s.divider)
	case !busy && entry.busy:
		entry.busy = false
		s.busy--
		s.order.MoveToBack(element)
	}
}

// admit adds a connection, or resets it if there is no descriptor to spare.
func (s *Sockets) admit(conn *socket.Conn) bool {
	added, shed := s.add(conn)
	if shed {
		s.reportShed()
	}
	if !added {
		s.gateway.Metrics.Refused(problem.NoDescriptors.Reason)
		conn.Abort()
		s.warn()
	}
	return added
}

// add tracks a connection, at first as idle, until it is closed. It reports whether there
// was room, and whether another was closed to make it.
func (s *Sockets) add(conn *socket.Conn) (added, shed bool) {
	conn.OnClose(func() { s.remove(conn) })
	for {
		s.mu.Lock()
		if s.listeners+len(s.elements) < s.capacity {
			s.elements[conn] = s.order.PushBack(&socketEntry{conn: conn})
			s.mu.Unlock()
			return true, shed
		}
		s.mu.Unlock()
		if !s.shedOldest() {
			return false, shed
		}
		shed = true
	}
}

func (s *Sockets) remove(conn *socket.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if element := s.elements[conn]; element != nil {
		if s.order.Remove(element).(*socketEntry).busy {
			s.busy--
		}
		delete(s.elements, conn)
	}
}

// markUsed makes an idle connection the last to be shed.
func (s *Sockets) markUsed(conn *socket.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if element := s.elements[conn]; element != nil && !element.Value.(*socketEntry).busy {
		element.Value.(*socketEntry).used = true
		s.order.MoveToBack(element)
	}
}

// shedOldest closes the connection that has been idle for longest, and reports whether any was idle.
func (s *Sockets) shedOldest() bool {
	s.mu.Lock()
	oldest := s.divider.Next()
	if oldest == nil {
		s.mu.Unlock()
		return false
	}
	entry := s.order.Remove(oldest).(*socketEntry)
	delete(s.elements, entry.conn)
	s.mu.Unlock()
	if entry.used {
		entry.conn.Close() // A reset could overtake the end of its last response.
	} else {
		entry.conn.Abort()
	}
	return true
}

// addListener makes room for a listener, and reports whether it could.
func (s *Sockets) addListener() bool {
	s.mu.Lock()
	if s.listeners+s.busy >= s.UserCapacity() {
		s.mu.Unlock()
		return false
	}
	s.listeners++
	over := s.listeners+len(s.elements) > s.capacity
	s.mu.Unlock()
	if over {
		s.shedOldest()
	}
	return true
}

func (s *Sockets) removeListener() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners--
}

func (s *Sockets) reportShed() {
	s.gateway.Metrics.Shed.Inc()
	s.warn()
}

func (s *Sockets) warn() {
	s.warnings.Do(func() {
		s.gateway.Log.Warn("the gateway is short of file descriptors, and closes idle connections or refuses new ones; "+descriptors.Advice, "descriptors", descriptors.Limit())
	})
}
