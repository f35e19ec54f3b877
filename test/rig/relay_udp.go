package rig

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxQueueing is how long a datagram may wait for a throttled wire before
	// it is dropped, which is how QUIC learns the rate.
	maxQueueing = 50 * time.Millisecond
	udpBuffer   = 4 << 20
)

// A udpFlow is a NAT's mapping for one client.
type udpFlow struct {
	flow
	relay    *Relay
	server   atomic.Pointer[net.UDPConn] // replaced by rebind
	up, down udpWire
}

type udpWire struct {
	queue chan packet

	mu sync.Mutex
	wire
}

func (l *Relay) serveUDP(conn *net.UDPConn) {
	_ = conn.SetReadBuffer(udpBuffer) // A smaller one only loses more datagrams.
	done := make(chan struct{})
	defer close(done)
	flows := map[netip.AddrPort]*udpFlow{}
	buf := make([]byte, 64<<10)
	for {
		n, client, err := conn.ReadFromUDPAddrPort(buf)
		if err != nil {
			return
		}
		if l.conditions.Load().BlockUDP {
			continue
		}
		if flows[client] == nil {
			flows[client] = l.newUDPFlow(conn, client, done)
		}
		f := flows[client]
		f.offer(&f.up, buf[:n])
	}
}

func (l *Relay) newUDPFlow(conn *net.UDPConn, client netip.AddrPort, done <-chan struct{}) *udpFlow {
	f := &udpFlow{relay: l}
	f.up.queue, f.down.queue = make(chan packet, 4096), make(chan packet, 4096)
	target := *l.target.Load()
	f.rebind = func() { f.dial(target) }
	f.cut = func() {
		f.frozen.Store(true)
		f.server.Load().Close()
	}
	f.server.Store(new(net.UDPConn))
	f.dial(target)
	l.track(&f.flow) // It is never forgotten, so that a cut flow stays cut.
	// Like a network, a relay loses what it cannot deliver.
	l.wg.Go(func() { f.up.deliver(done, func(b []byte) { _, _ = f.server.Load().Write(b) }) })
	l.wg.Go(func() { f.down.deliver(done, func(b []byte) { _, _ = conn.WriteToUDPAddrPort(b, client) }) })
	return f
}

// dial replaces the socket towards the server.
func (f *udpFlow) dial(target string) {
	conn, err := net.Dial("udp", target)
	if err != nil {
		return
	}
	server := conn.(*net.UDPConn)
	_ = server.SetReadBuffer(udpBuffer) // As in serveUDP.
	f.server.Swap(server).Close()
	f.relay.wg.Go(func() {
		buf := make([]byte, 64<<10)
		for {
			// Other errors say that the server is away for now.
			if n, err := server.Read(buf); err == nil {
				f.offer(&f.down, buf[:n])
			} else if errors.Is(err, net.ErrClosed) {
				return
			}
		}
	})
}

func (f *udpFlow) offer(w *udpWire, data []byte) {
	c := f.relay.conditions.Load()
	w.mu.Lock()
	defer w.mu.Unlock()
	if c.BlockUDP || f.frozen.Load() || time.Until(w.free) > maxQueueing {
		return
	}
	select {
	case w.queue <- w.send(&f.flow, c, data):
	default:
	}
}

func (w *udpWire) deliver(done <-chan struct{}, write func([]byte)) {
	for {
		select {
		case <-done:
			return
		case p := <-w.queue:
			time.Sleep(time.Until(p.due))
			write(p.data)
		}
	}
}
