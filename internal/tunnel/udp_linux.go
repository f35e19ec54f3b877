package tunnel

import (
	"encoding/binary"
	"net"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

// coalescedUDP has the kernel hand over a run of packets as one datagram (GRO), and
// splits them again. quic-go sends such runs but does not ask to receive them, and
// so pays for the kernel's whole receive path with each packet.
type coalescedUDP struct {
	lossyUDP

	// Owned by the reader.
	datagram, control []byte
	unread, ancillary []byte // the unread part of datagram, and the used part of control
	from              *net.UDPAddr
	packetSize        int
}

func newPacketConn(udp *net.UDPConn) net.PacketConn {
	raw, err := udp.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_GRO, 1) })
	}
	if err != nil {
		return lossyUDP{udp} // Linux has it since 5.0.
	}
	return &coalescedUDP{lossyUDP: lossyUDP{udp}, datagram: make([]byte, 1<<16), control: make([]byte, 128)}
}

// ReadBatch is what quic-go reads with, if a connection has it.
func (c *coalescedUDP) ReadBatch(packets []ipv4.Message, _ int) (n int, err error) {
	for len(c.unread) == 0 {
		if err := c.receive(); err != nil {
			return 0, err
		}
	}
	for ; n < len(packets) && len(c.unread) > 0; n++ {
		p, size := &packets[n], min(c.packetSize, len(c.unread))
		p.N, p.NN, p.Addr = copy(p.Buffers[0], c.unread[:size]), copy(p.OOB, c.ancillary), c.from
		c.unread = c.unread[size:]
	}
	return n, nil
}

func (c *coalescedUDP) receive() error {
	size, controlSize, _, from, err := c.ReadMsgUDPAddrPort(c.datagram, c.control)
	if err != nil {
		return err
	}
	if c.from == nil || c.from.AddrPort() != from {
		c.from = net.UDPAddrFromAddrPort(from)
	}
	c.unread, c.ancillary, c.packetSize = c.datagram[:size], c.control[:controlSize], size
	for messages := c.ancillary; len(messages) > 0; {
		header, body, remainder, err := unix.ParseOneSocketControlMessage(messages)
		if err != nil {
			c.unread = nil // The packet is dropped, because an error would end every connection.
		} else if header.Level == unix.SOL_UDP && header.Type == unix.UDP_GRO && len(body) >= 4 {
			c.packetSize = max(int(binary.NativeEndian.Uint32(body)), 1)
		}
		messages = remainder
	}
	return nil
}
