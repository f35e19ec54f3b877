//go:build !linux

package udp

import (
	"cmp"
	"net"
	"net/netip"
)

// receive calls handle for each datagram, until a read fails.
func receive(conn *net.UDPConn, handle func(from netip.AddrPort, control, datagram []byte)) error {
	for buffer, control := make([]byte, bufferSize), make([]byte, controlSize); ; {
		n, controlLen, _, from, err := conn.ReadMsgUDPAddrPort(buffer, control)
		if err != nil {
			return err
		}
		handle(from, control[:controlLen], buffer[:n])
	}
}

// A Sender writes to one peer.
type Sender struct {
	conn *net.UDPConn
	peer Peer
}

// NewSender returns a Sender to a peer. For a connected socket that is the zero Peer.
func NewSender(conn *net.UDPConn, peer Peer) *Sender { return &Sender{conn, peer} }

// Send returns how many datagrams the system took, and why it did not take the first of the others.
func (s *Sender) Send(datagrams [][]byte) (sent int, firstErr error) {
	for _, datagram := range datagrams {
		var err error
		if s.peer.Remote.IsValid() {
			_, _, err = s.conn.WriteMsgUDPAddrPort(datagram, sourceControl(s.peer.Local), s.peer.Remote)
		} else {
			_, err = s.conn.Write(datagram)
		}
		if firstErr = cmp.Or(firstErr, err); err == nil {
			sent++
		}
	}
	return sent, firstErr
}
