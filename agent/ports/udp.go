package ports

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"sync"

	"github.com/warren-rde/warren/internal/descriptors"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/internal/udp"
)

// maxFlows bounds the flows through all gateways. They also leave half of the descriptors to connections.
const maxFlows = 8192

// A FlowMeter is told how many bytes a flow carries, whenever it carries a datagram.
type FlowMeter interface {
	Received(size int)
	Answered(size int)
}

// openFlows has the port that each open flow leads to.
type openFlows struct {
	mu    sync.Mutex
	ports map[*tunnel.Flow]uint16
}

func (o *openFlows) add(f *tunnel.Flow, port uint16, limit int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.ports) >= limit {
		return false
	}
	if o.ports == nil {
		o.ports = map[*tunnel.Flow]uint16{}
	}
	o.ports[f] = port
	return true
}

func (o *openFlows) remove(f *tunnel.Flow) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.ports, f)
}

// closeAll ends the flows to a port, or all if that is 0.
func (o *openFlows) closeAll(to uint16, cause tunnel.Code) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for f, port := range o.ports {
		if to == 0 || port == to {
			f.Close(cause)
		}
	}
}

// ServeFlow joins a stream to the UDP service that has a name and a port, and returns when it has ended.
// Each flow has a socket of its own, so the service can tell its clients apart.
func (t *Table) ServeFlow(stream *tunnel.Stream, name, port string, meter FlowMeter) {
	t.sockets.Add(1)
	defer t.sockets.Add(-1)
	s := t.awaitService(name, port, true)
	conn, refusal := t.connectUDP(name, s)
	if conn == nil {
		t.refuse(stream, refusal)
		return
	}
	defer conn.Close()

	// The system reports a closed port to a read or to a write, whichever comes first.
	var flow *tunnel.Flow
	refused := func() {
		s.ipv6.Store(conn.RemoteAddr().(*net.UDPAddr).IP.To4() != nil) // Where ports are not listed, the next flow tries the other.
		flow.Close(tunnel.NotListening)
		t.Recheck()
	}
	sender, started := udp.NewSender(conn, udp.Peer{}), make(chan struct{})
	flow = tunnel.NewFlow(stream, func(datagrams [][]byte) {
		<-started
		meter.Received(tunnel.TotalSize(datagrams))
		if _, err := sender.Send(datagrams); udp.Refused(err) {
			refused()
		}
	})
	close(started)
	if !t.flows.add(flow, s.port, int(min(maxFlows, t.maxSockets/2))) {
		t.refuse(stream, tunnel.Overloaded)
		return
	}
	defer t.flows.remove(flow)
	if !t.hasUDPService(name, s.port) {
		flow.Close(nil) // Set has changed the service, and missed this flow.
		return
	}
	t.Served.Add(1)
	t.Open.Add(1)
	defer t.Open.Add(-1)

	var reader sync.WaitGroup
	defer reader.Wait()
	defer conn.Close()
	reader.Go(func() {
		err := udp.Receive(conn, func(datagram []byte) {
			meter.Answered(len(datagram))
			flow.Send(datagram)
		})
		if udp.Refused(err) {
			refused()
		}
		flow.Close(nil)
	})
	if err := flow.Run(); err != nil {
		t.config.Logger.Debug("a flow ended abruptly", "service", name, "reason", err)
	}
}

func (t *Table) hasUDPService(name string, port uint16) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.services[name]
	return s != nil && s.udp && s.port == port
}

// connectUDP returns a socket that is connected to a service, or else nil and the code to refuse the flow with.
func (t *Table) connectUDP(name string, s *service) (*net.UDPConn, tunnel.Code) {
	switch {
	case s == nil:
		return nil, tunnel.UnknownService
	case t.sockets.Load() > t.maxSockets:
		return nil, t.outOfDescriptors()
	}
	states, _ := t.Readiness()
	state := states[name]
	if state != tunnel.Up || t.requiresOwnListener(s) || !t.allowed.allows(s.port) {
		bound, err := boundUDPPorts()
		if descriptors.Exhausted(err) {
			return nil, t.outOfDescriptors()
		}
		if state = t.udpReadiness(s, bound, err); state != states[name] {
			t.Recheck()
		}
	}
	switch state {
	case tunnel.NotAllowed:
		return nil, tunnel.PortNotAllowed
	case tunnel.Down:
		return nil, tunnel.NotListening
	}
	conn, err := s.dialUDP()
	if descriptors.Exhausted(err) {
		return nil, t.outOfDescriptors()
	}
	return conn, tunnel.NotListening
}

// dialUDP connects to loopback and nowhere else, whatever a gateway asks for.
func (s *service) dialUDP() (_ *net.UDPConn, firstErr error) {
	for _, ip := range s.loopbacks() {
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip, s.port)))
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		if conn.LocalAddr().(*net.UDPAddr).Port == int(s.port) {
			conn.Close() // It would answer itself, and keep the service from its port.
			return nil, errors.New("the service's port is free")
		}
		udp.Enlarge(conn)
		return conn, nil
	}
	return nil, firstErr
}

// udpReadiness returns a UDP service's state from the result of boundUDPPorts, and notes which
// loopback address leads to it. Where the system does not list its ports, the service counts as up,
// because only a datagram could tell, and the service would act on that.
func (t *Table) udpReadiness(s *service, bound udpPorts, err error) tunnel.Readiness {
	switch kind := bound.all[s.port]; {
	case !t.allowed.allows(s.port), t.requiresOwnListener(s) && (err != nil || kind == foreignListener):
		// A flow is tied to a port and not to a program, so it would now reach the other user's.
		t.flows.closeAll(s.port, tunnel.PortNotAllowed)
		return tunnel.NotAllowed
	case err != nil:
		return tunnel.Up
	case kind == noListener:
		return tunnel.Down
	}
	s.ipv6.Store(bound.ipv4[s.port] == noListener)
	return tunnel.Up
}
