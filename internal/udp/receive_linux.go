package udp

import (
	"cmp"
	"encoding/binary"
	"net"
	"net/netip"
	"runtime"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// batchSize is how many datagrams one call reads.
const batchSize = 16

// A batch is the memory for one recvmmsg(2). Sockets share a pool of them, so an idle one holds none.
type batch struct {
	headers [batchSize]struct {
		unix.Msghdr
		size uint32
	}
	vectors  [batchSize]unix.Iovec
	names    [batchSize][unix.SizeofSockaddrInet6]byte
	controls [batchSize][controlSize]byte
	buffers  [batchSize][bufferSize]byte
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// read fills the batch, and returns how many datagrams it has.
//
// Go's scheduler is not told of the call, which never blocks. Telling it wakes its monitor thread, and
// that costs as much as the call. x/net's ReadBatch does so, and also needs its buffers while it waits.
func (b *batch) read(fd uintptr) (int, unix.Errno) {
	for i := range b.headers {
		b.vectors[i].Base = &b.buffers[i][0]
		b.vectors[i].SetLen(bufferSize)
		h := &b.headers[i]
		h.Name, h.Namelen, h.Iov, h.Iovlen, h.Control = &b.names[i][0], unix.SizeofSockaddrInet6, &b.vectors[i], 1, &b.controls[i][0]
		h.SetControllen(controlSize)
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVMMSG, fd, uintptr(unsafe.Pointer(&b.headers)), batchSize, 0, 0, 0) //nolint:gosec // The usual way to pass a buffer.
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

// receive calls handle for each datagram, until a read fails.
func receive(conn *net.UDPConn, handle func(from netip.AddrPort, control, datagram []byte)) error {
	raw, err := conn.SyscallConn()
	var readErr error
	read := func(fd uintptr) (done bool) {
		b := batches.Get().(*batch)
		defer batches.Put(b)
		n, errno := b.read(fd)
		if errno != 0 && errno != unix.EAGAIN && errno != unix.EINTR {
			readErr = errno
		}
		for i, h := range b.headers[:n] {
			handle(parseSockaddr(b.names[i][:]), b.controls[i][:h.Controllen], b.buffers[i][:h.size])
		}
		// After a short batch the socket is empty, and the next datagram ends the wait.
		return n == batchSize || errno != 0 && errno != unix.EAGAIN
	}
	for err == nil {
		err = raw.Read(read)
		err = cmp.Or(err, readErr)
		runtime.Gosched() // A flood must not keep the thread from those who pass it on.
	}
	return err
}

// parseSockaddr reads a struct sockaddr_in or sockaddr_in6. A zone is its interface's number.
func parseSockaddr(name []byte) netip.AddrPort {
	ip := netip.AddrFrom4([4]byte(name[4:8]))
	if binary.NativeEndian.Uint16(name) == unix.AF_INET6 {
		ip = netip.AddrFrom16([16]byte(name[8:24]))
		if zone := binary.NativeEndian.Uint32(name[24:]); zone != 0 {
			ip = ip.WithZone(strconv.Itoa(int(zone)))
		}
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(name[2:]))
}

// sockaddr is the reverse of parseSockaddr. It returns nil for the zero address.
func sockaddr(address netip.AddrPort) (name []byte) {
	switch ip := address.Addr(); {
	case ip.Is4():
		name = binary.NativeEndian.AppendUint16(nil, unix.AF_INET)
		name = append(binary.BigEndian.AppendUint16(name, address.Port()), ip.AsSlice()...)
		return append(name, make([]byte, 8)...)
	case ip.Is6():
		zone, _ := strconv.ParseUint(ip.Zone(), 10, 32)
		name = binary.NativeEndian.AppendUint16(nil, unix.AF_INET6)
		name = append(binary.BigEndian.AppendUint16(name, address.Port()), 0, 0, 0, 0)
		return binary.NativeEndian.AppendUint32(append(name, ip.AsSlice()...), uint32(zone))
	}
	return nil
}
