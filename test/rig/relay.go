package rig

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Conditions are what a Relay does to the traffic that crosses it.
type Conditions struct {
	// Delay is added in each direction.
	Delay time.Duration
	// Rate limits each direction of each flow, in bytes a second.
	Rate int
	// BlockUDP drops all datagrams.
	BlockUDP bool
	// IdleCut cuts a flow that has been silent in both directions for so long.
	IdleCut time.Duration
}

// A Relay stands for the network between clients and one server. It forwards
// TCP and UDP on one port of 127.0.0.1.
type Relay struct {
	Addr string
	Port int

	conditions atomic.Pointer[Conditions]
	target     atomic.Pointer[string]
	wg         sync.WaitGroup

	mu     sync.Mutex
	flows  map[*flow]struct{}
	total  int
	closed bool
}

// A flow is one TCP connection, or the datagrams of one client address.
type flow struct {
	// cut ends the flow abruptly.
	cut func()
	// rebind is nil for TCP, and resetClient for UDP.
	rebind, resetClient func()

	frozen atomic.Bool
	active atomic.Int64 // when data last crossed, in Unix nanoseconds
}

// Relay starts a relay to target, which at first passes all traffic unchanged.
func (r *Rig) Relay(target string) (*Relay, error) {
	port, err := r.Ports(1)
	if err != nil {
		return nil, err
	}
	l := &Relay{Addr: Loopback(port), Port: port, flows: map[*flow]struct{}{}}
	l.Set(Conditions{})
	l.Retarget(target)
	tcp, err := Listen(l.Addr)
	if err != nil {
		return nil, err
	}
	udp, err := net.ListenPacket("udp", l.Addr)
	if err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	done := make(chan struct{})
	l.wg.Go(func() { _ = Serve(tcp, l.relayTCP) }) // It ends when the listener is closed.
	l.wg.Go(func() { l.serveUDP(udp.(*net.UDPConn)) })
	l.wg.Go(func() { l.cutIdle(done) })
	r.Cleanup(func() {
		close(done)
		tcp.Close()
		udp.Close()
		l.mu.Lock()
		l.closed = true
		l.mu.Unlock()
		l.Cut()
		l.wg.Wait()
	})
	return l, nil
}

// Set replaces the conditions, for present and future flows.
func (l *Relay) Set(c Conditions) { l.conditions.Store(&c) }

// Retarget sends future flows elsewhere, as a load balancer would.
func (l *Relay) Retarget(target string) { l.target.Store(&target) }

// Cut ends the present flows: TCP with a reset to both ends, UDP with silence.
// New flows pass.
func (l *Relay) Cut() { l.each(func(f *flow) { f.cut() }) }

// Freeze silences the present flows for good, and tells neither end of
// anything, not even of the other's death. New flows pass.
func (l *Relay) Freeze() { l.each(func(f *flow) { f.frozen.Store(true) }) }

// ResetClients is Freeze, except that TCP clients get a reset. It leaves the server
// with half-open connections.
func (l *Relay) ResetClients() {
	l.each(func(f *flow) {
		f.frozen.Store(true)
		if f.resetClient != nil {
			f.resetClient()
		}
	})
}

// Rebind gives each UDP flow a new source port, as a NAT might.
func (l *Relay) Rebind() {
	l.each(func(f *flow) {
		if f.rebind != nil {
			f.rebind()
		}
	})
}

// Flows returns how many flows the relay has ever carried.
func (l *Relay) Flows() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.total
}

func (l *Relay) each(do func(*flow)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for f := range l.flows {
		do(f)
	}
}

// track registers f until the returned function is called.
func (l *Relay) track(f *flow) (forget func()) {
	f.active.Store(time.Now().UnixNano())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flows[f] = struct{}{}
	l.total++
	if l.closed {
		f.cut()
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.flows, f)
	}
}

func (l *Relay) cutIdle(done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case <-time.After(100 * time.Millisecond):
		}
		if limit := l.conditions.Load().IdleCut; limit > 0 {
			l.each(func(f *flow) {
				if time.Since(time.Unix(0, f.active.Load())) > limit {
					f.cut()
				}
			})
		}
	}
}

// A packet is data on its way through a relay.
type packet struct {
	data []byte
	due  time.Time
}

// A wire times one direction of a flow.
type wire struct {
	free time.Time // when all that was sent so far will have left
}

// send copies data into a packet that is due once it has crossed the wire.
func (w *wire) send(f *flow, c *Conditions, data []byte) packet {
	now := time.Now()
	f.active.Store(now.UnixNano())
	if w.free.Before(now) {
		w.free = now
	}
	if c.Rate > 0 {
		w.free = w.free.Add(time.Duration(len(data)) * time.Second / time.Duration(c.Rate))
	}
	return packet{append([]byte(nil), data...), w.free.Add(c.Delay)}
}
