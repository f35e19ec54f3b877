package udp

import (
	"cmp"
	"encoding/binary"
	"net"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// maxSegments is the kernel's limit, and maxSegment what fits in an Ethernet frame over IPv6.
	maxSegments = 64
	maxSegment  = 1452
)

// A Sender writes to one peer without waiting for room in the socket's buffer, as package net would.
// The kernel takes a run of datagrams of one size through its stack as one packet, and splits that at the end (GSO).
type Sender struct {
	raw           syscall.RawConn
	name, control []byte
	// noGSO is set if the kernel lacks GSO, and once the route has refused it.
	noGSO atomic.Bool
}

// NewSender returns a Sender to a peer. For a connected socket that is the zero Peer.
func NewSender(conn *net.UDPConn, peer Peer) *Sender {
	raw, _ := conn.SyscallConn() // It fails only for a socket that was never opened.
	s := &Sender{raw: raw, name: sockaddr(peer.Remote), control: sourceControl(peer.Local)}
	_ = raw.Control(func(fd uintptr) { // Send reports a closed socket.
		// Before 4.18, Linux would send a run as one datagram.
		_, err := unix.GetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_SEGMENT)
		s.noGSO.Store(err != nil)
	})
	return s
}

// Send returns how many datagrams the system took, and why it did not take the first of the others.
func (s *Sender) Send(datagrams [][]byte) (sent int, firstErr error) {
	closed := s.raw.Control(func(fd uintptr) {
		for len(datagrams) > 0 {
			n := s.runLength(datagrams)
			switch errno := s.sendRun(fd, datagrams[:n]); {
			case errno == 0:
				sent += n
			case n > 1 && (errno == unix.EIO || errno == unix.EINVAL || errno == unix.EMSGSIZE):
				s.noGSO.Store(true)
				continue
			default:
				firstErr = cmp.Or(firstErr, error(errno))
			}
			datagrams = datagrams[n:]
		}
	})
	return sent, cmp.Or(closed, firstErr)
}

// runLength returns how many of the first datagrams one call can send.
func (s *Sender) runLength(datagrams [][]byte) int {
	n, size := 1, len(datagrams[0])
	if size == 0 || size > maxSegment || s.noGSO.Load() {
		return 1
	}
	for n < min(len(datagrams), maxSegments, tunnel.MaxDatagram/size) && len(datagrams[n]) == size {
		n++
	}
	return n
}

// sendRun calls sendmsg(2), of which Go's scheduler is not told for the reason that batch.read gives.
//
//nolint:gosec // The usual way to pass buffers and control messages.
func (s *Sender) sendRun(fd uintptr, run [][]byte) unix.Errno {
	var vectors [maxSegments]unix.Iovec
	for i, datagram := range run {
		vectors[i].Base = unsafe.SliceData(datagram)
		vectors[i].SetLen(len(datagram))
	}
	control := s.control
	if len(run) > 1 {
		control = make([]byte, unix.CmsgSpace(2), controlSize)
		header := (*unix.Cmsghdr)(unsafe.Pointer(&control[0]))
		header.Level, header.Type = unix.SOL_UDP, unix.UDP_SEGMENT
		header.SetLen(unix.CmsgLen(2))
		binary.NativeEndian.PutUint16(control[unix.CmsgLen(0):], uint16(len(run[0])))
		control = append(control, s.control...)
	}
	message := unix.Msghdr{Name: unsafe.SliceData(s.name), Namelen: uint32(len(s.name)), Iov: &vectors[0], Control: unsafe.SliceData(control)}
	message.SetIovlen(len(run))
	message.SetControllen(len(control))
	_, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&message)), 0)
	return errno
}
