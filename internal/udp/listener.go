// Package udp has the sockets at the two ends of a UDP flow. In a gateway and in "warren forward", a
// Listener receives clients' datagrams and a Table sorts them into flows. An agent uses Receive.
// Both ends write with a Sender.
package udp

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

const (
	// bufferSize holds any datagram, and controlSize its control messages.
	bufferSize  = 1 << 16
	controlSize = 128
	// socketBuffer holds a burst while the reader waits for a processor. The system may allow less.
	socketBuffer = 1 << 20
)

// Enlarge gives a socket's buffers room for a burst, and for the largest datagram, as far as the system allows.
func Enlarge(conn *net.UDPConn) {
	_, _ = conn.SetReadBuffer(socketBuffer), conn.SetWriteBuffer(socketBuffer)
}

// A Listener is a UDP port.
type Listener struct{ conn *net.UDPConn }

// A Peer is a client's address, with the address of this machine that it wrote to. Local is not
// valid if the listener has only one, or the system does not say.
type Peer struct {
	Remote netip.AddrPort
	Local  netip.Addr
}

// Client returns the client's IP address, in the form in which it is compared.
func (p Peer) Client() netip.Addr { return p.Remote.Addr().Unmap().WithZone("") }

// Listen opens a port on the network udp, udp4 or udp6.
func Listen(network string, address netip.AddrPort) (*Listener, error) {
	conn, err := net.ListenUDP(network, net.UDPAddrFromAddrPort(address))
	if err != nil {
		return nil, err
	}
	Enlarge(conn)
	// A client takes answers only from the address that it wrote to, which need not be the one that the
	// routing table would choose. A socket has one of these two options, and on Windows neither.
	if address.Addr().IsUnspecified() && ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst, true) != nil {
		_ = ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst, true)
	}
	return &Listener{conn}, nil
}

// Addr returns the listener's address.
func (l *Listener) Addr() net.Addr { return l.conn.LocalAddr() }

// Close closes the port.
func (l *Listener) Close() error { return l.conn.Close() }

// serve calls handle for each datagram until the listener is closed.
func (l *Listener) serve(handle func(from Peer, datagram []byte)) {
	var lastControl []byte
	var local netip.Addr
	// Any other error concerns one datagram.
	for err := error(nil); !errors.Is(err, net.ErrClosed); {
		err = receive(l.conn, func(remote netip.AddrPort, control, datagram []byte) {
			if !bytes.Equal(control, lastControl) {
				lastControl, local = append(lastControl[:0], control...), destination(control)
			}
			if remote.Port() != 0 { // That port cannot be answered.
				handle(Peer{remote, local}, datagram)
			}
		})
	}
}

// Receive calls handle for each datagram on a connected socket, until that fails or is closed.
func Receive(conn *net.UDPConn, handle func(datagram []byte)) error {
	return receive(conn, func(_ netip.AddrPort, _, datagram []byte) { handle(datagram) })
}

// destination returns the address that a datagram's control messages say it was sent to.
func destination(control []byte) netip.Addr {
	var v6 ipv6.ControlMessage
	var v4 ipv4.ControlMessage
	_, _ = v6.Parse(control), v4.Parse(control) // Without an address, the routing table chooses.
	ip, ok := netip.AddrFromSlice(v6.Dst)
	if !ok {
		ip, _ = netip.AddrFromSlice(v4.Dst)
	}
	return ip.Unmap()
}

// sourceControl returns the control message that makes a datagram come from an address.
func sourceControl(from netip.Addr) []byte {
	switch {
	case from.Is4():
		return (&ipv4.ControlMessage{Src: from.AsSlice()}).Marshal()
	case from.Is6():
		return (&ipv6.ControlMessage{Src: from.AsSlice()}).Marshal()
	}
	return nil
}

// Refused reports whether a connected socket's error says that nothing is bound to the other port.
func Refused(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) }
