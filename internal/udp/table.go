package udp

import (
	"container/list"
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// A flow expires when its client has sent nothing for one of these times. What the service sends does
// not extend them, so a datagram with a forged source cannot aim a service at someone for longer.
const (
	unansweredTimeout = 30 * time.Second
	answeredTimeout   = 2 * time.Minute
)

// Counters are shared by a program's tables.
type Counters struct {
	// Received and Sent count the datagrams from and to clients, and Dropped those that went no further.
	Received, Sent, Dropped atomic.Int64
	// Evicted counts the flows that were ended to make room for others.
	Evicted atomic.Int64

	heldBytes atomic.Int64
}

// Limits bound the flows of a table, and those of one IPv4 address or IPv6 /64.
type Limits struct{ Flows, ClientFlows int }

// A Table has the flows of one or more listeners.
//
// A client never says that it is done, and many take a new port for each request. So at a limit a new
// flow replaces an old one. A flow is established once its client has written again after an
// answer. Only its own client's flows can replace such a one, so a flood from forged addresses cannot.
type Table struct {
	limits    Limits
	counters  *Counters
	heldBytes atomic.Int64

	mu      sync.Mutex
	flows   map[flowKey]*Flow
	clients map[netip.Prefix]*clientFlows
	// tentative has the flows that are not established, from the one whose client was heard longest ago.
	tentative list.List
}

type flowKey struct {
	listener *Listener
	peer     Peer
}

// clientFlows has one client's flows, each list in the order of Table.tentative.
type clientFlows struct{ tentative, established list.List }

func (c *clientFlows) len() int { return c.tentative.Len() + c.established.Len() }

// NewTable returns a Table without flows.
func NewTable(limits Limits, counters *Counters) *Table {
	return &Table{limits: limits, counters: counters, flows: map[flowKey]*Flow{}, clients: map[netip.Prefix]*clientFlows{}}
}

// Serve sorts a listener's datagrams into flows until it is closed, and returns when those have ended.
//
// It calls admit for a datagram that has no flow yet, which must not block. If that returns nil, the
// datagram is dropped. Otherwise the result is run on a goroutine of its own, and the flow ends with it.
// It is run even if the table then has no room, but for a flow that has ended.
func (t *Table) Serve(l *Listener, admit func(*Flow) (run func())) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	l.serve(func(from Peer, datagram []byte) {
		t.counters.Received.Add(1)
		key := flowKey{l, from}
		if f := t.touch(key); f != nil {
			f.forward(datagram)
			return
		}
		f := newFlow(ctx, t, key)
		run := admit(f)
		if run == nil {
			f.cancel(nil)
			t.counters.Dropped.Add(1)
			return
		}
		t.add(f)
		f.forward(datagram)
		running.Go(func() {
			defer f.finish()
			run()
		})
	})
}

// touch returns a peer's flow, or nil, and notes that its client has been heard.
func (t *Table) touch(key flowKey) *Flow {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.flows[key]
	switch {
	case f == nil:
		return nil
	case f.ctx.Err() != nil:
		t.removeLocked(f)
		return nil
	case f.tentative == nil:
		f.client.established.MoveToBack(f.ofClient)
	case f.Answered():
		t.tentative.Remove(f.tentative)
		f.client.tentative.Remove(f.ofClient)
		f.tentative, f.ofClient = nil, f.client.established.PushBack(f)
	default:
		t.tentative.MoveToBack(f.tentative)
		f.client.tentative.MoveToBack(f.ofClient)
	}
	f.lastHeard = time.Now()
	return f
}

// add makes room for a flow, or else ends it with ErrFull.
func (t *Table) add(f *Flow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	network := networkOf(f)
	client := t.clients[network]
	if client == nil {
		client = new(clientFlows)
	}
	if clientFull := client.len() >= t.limits.ClientFlows; clientFull || len(t.flows) >= t.limits.Flows {
		oldest := t.tentative.Front()
		if clientFull {
			oldest = client.tentative.Front()
		}
		if oldest == nil {
			oldest = client.established.Front()
		}
		if oldest == nil {
			f.cancel(ErrFull)
			return
		}
		t.removeLocked(oldest.Value.(*Flow))
		t.counters.Evicted.Add(1)
	}
	t.flows[f.key], t.clients[network] = f, client
	f.client, f.ofClient, f.tentative = client, client.tentative.PushBack(f), t.tentative.PushBack(f)
	f.lastHeard, f.expiry = time.Now(), time.AfterFunc(unansweredTimeout, func() { t.expire(f) })
}

func networkOf(f *Flow) netip.Prefix {
	ip := f.Client()
	network, _ := ip.Prefix(min(ip.BitLen(), 64))
	return network
}

// expire ends a flow whose time is up, and otherwise sets its timer again.
func (t *Table) expire(f *Flow) {
	t.mu.Lock()
	defer t.mu.Unlock()
	timeout := unansweredTimeout
	if f.Answered() || f.opening.Load() {
		timeout = answeredTimeout
	}
	if left := timeout - time.Since(f.lastHeard); left > 0 && t.flows[f.key] == f {
		f.expiry.Reset(min(left, unansweredTimeout))
	} else {
		t.removeLocked(f)
	}
}

// removeLocked ends a flow, and forgets it unless that has been done.
func (t *Table) removeLocked(f *Flow) {
	f.cancel(nil)
	if t.flows[f.key] != f {
		return
	}
	delete(t.flows, f.key)
	f.expiry.Stop()
	if f.tentative != nil {
		t.tentative.Remove(f.tentative)
		f.client.tentative.Remove(f.ofClient)
	} else {
		f.client.established.Remove(f.ofClient)
	}
	if f.client.len() == 0 {
		delete(t.clients, networkOf(f))
	}
}
