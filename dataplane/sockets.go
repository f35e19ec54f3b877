package dataplane

import (
	"container/list"
	"net/http"
	"sync"

	"github.com/warren-rde/warren/internal/socket"
)

// ownDescriptors is the least that a gateway leaves for its logs, its links to control
// planes and other gateways, and in "warrend up" for etcd.
const ownDescriptors = 128

var errDescriptors = &problem{http.StatusServiceUnavailable, "descriptor_limit", "The gateway has run out of file descriptors",
	"Try again in a moment. An administrator can raise its limit on open files."}

// A socketTable keeps a gateway's listeners and accepted connections within the
// descriptors that it can spare. It makes room by closing the connection that has been
// idle for longest. A connection is busy only while it carries something that was admitted,
// so a stranger cannot hold one with a request that never ends.
type socketTable struct {
	capacity int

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

func newSocketTable(capacity int) *socketTable {
	t := &socketTable{capacity: capacity, elements: map[*socket.Conn]*list.Element{}}
	t.divider = t.order.PushBack(nil)
	return t
}

// forUsers is the part of the capacity that may be busy when a visit begins. The rest lets
// agents reconnect, and users reach the API, while workloads are refused.
func (t *socketTable) forUsers() int { return t.capacity - min(t.capacity/8, 1024) }

func (t *socketTable) hasRoomForVisit() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.listeners+t.busy < t.forUsers()
}

// add takes in a connection as idle, until it is closed. It reports whether there was room,
// and whether another was closed to make it.
func (t *socketTable) add(conn *socket.Conn) (added, shed bool) {
	conn.OnClose(func() { t.remove(conn) })
	for {
		t.mu.Lock()
		if t.listeners+len(t.elements) < t.capacity {
			t.elements[conn] = t.order.PushBack(&socketEntry{conn: conn})
			t.mu.Unlock()
			return true, shed
		}
		t.mu.Unlock()
		if !t.shed() {
			return false, shed
		}
		shed = true
	}
}

// shed closes the connection that has been idle for longest, if any is idle.
func (t *socketTable) shed() bool {
	t.mu.Lock()
	oldest := t.divider.Next()
	if oldest == nil {
		t.mu.Unlock()
		return false
	}
	entry := t.order.Remove(oldest).(*socketEntry)
	delete(t.elements, entry.conn)
	t.mu.Unlock()
	if entry.used {
		entry.conn.Close() // A reset could overtake the end of its last response.
	} else {
		entry.conn.Abort()
	}
	return true
}

func (t *socketTable) remove(conn *socket.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if element := t.elements[conn]; element != nil {
		if t.order.Remove(element).(*socketEntry).busy {
			t.busy--
		}
		delete(t.elements, conn)
	}
}

func (t *socketTable) setBusy(conn *socket.Conn, busy bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	element := t.elements[conn]
	if element == nil {
		return
	}
	switch entry := element.Value.(*socketEntry); {
	case busy && !entry.busy:
		entry.busy, entry.used = true, true
		t.busy++
		t.order.MoveBefore(element, t.divider)
	case !busy && entry.busy:
		entry.busy = false
		t.busy--
		t.order.MoveToBack(element)
	}
}

// touch makes an idle connection the last to be shed.
func (t *socketTable) touch(conn *socket.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if element := t.elements[conn]; element != nil && !element.Value.(*socketEntry).busy {
		element.Value.(*socketEntry).used = true
		t.order.MoveToBack(element)
	}
}

// addListener makes room for one, and reports whether there is any.
func (t *socketTable) addListener() bool {
	t.mu.Lock()
	if t.listeners+t.busy >= t.forUsers() {
		t.mu.Unlock()
		return false
	}
	t.listeners++
	over := t.listeners+len(t.elements) > t.capacity
	t.mu.Unlock()
	if over {
		t.shed()
	}
	return true
}

func (t *socketTable) removeListener() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.listeners--
}
