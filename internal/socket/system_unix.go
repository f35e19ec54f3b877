//go:build linux || darwin

package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxUnsent is 5 ms of a 100 Mbit/s link.
const maxUnsent = 64 << 10

// system does a Conn's I/O on the descriptor itself.
type system struct {
	raw syscall.RawConn // nil if the connection is not plain TCP

	// The callbacks are made once and keep their arguments here, so that
	// reading and writing allocate nothing.
	tryRead, tryWrite func(fd uintptr) bool
	in                struct {
		size int
		got  *Buffer
		err  error
	}
	out struct {
		rest []byte
		err  error
	}

	// The kernel reports a reset to one system call only, and a read after that
	// sees a clean end. So every other call records the error under mu.
	mu    sync.Mutex
	fault error
}

func (s *system) init(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		s.raw, _ = tcp.SyscallConn()
		s.tryRead, s.tryWrite = s.readOnce, s.writeAll
	}
}

func (s *system) read(conn net.Conn, size int) (*Buffer, error) {
	if s.raw == nil {
		return plainRead(conn, size)
	}
	s.in.size = size
	if err := s.raw.Read(s.tryRead); err != nil {
		return nil, err
	}
	b, err := s.in.got, s.in.err
	s.in.got, s.in.err = nil, nil
	return b, err
}

// readOnce gives its buffer back when there is nothing to read yet.
func (s *system) readOnce(fd uintptr) (done bool) {
	b := NewBuffer(s.in.size)
	n, err := unix.Read(int(fd), b.B[:s.in.size])
	for errors.Is(err, unix.EINTR) {
		n, err = unix.Read(int(fd), b.B[:s.in.size])
	}
	if n > 0 {
		b.B = b.B[:n]
		s.in.got = b
		return true
	}
	b.Release()
	if errors.Is(err, unix.EAGAIN) {
		return false
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.record(err)
	if s.fault == nil || errors.Is(s.fault, unix.EPIPE) && err == nil {
		s.in.err = io.EOF
	} else {
		s.in.err = os.NewSyscallError("read", s.fault)
	}
	return true
}

func (s *system) write(conn net.Conn, p []byte) (int, error) {
	if s.raw == nil {
		return conn.Write(p)
	}
	s.out.rest = p
	err := s.raw.Write(s.tryWrite)
	if err == nil {
		err = os.NewSyscallError("write", s.out.err)
	}
	n := len(p) - len(s.out.rest)
	s.out.rest, s.out.err = nil, nil
	return n, err
}

func (s *system) writeAll(fd uintptr) (done bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.out.rest) > 0 {
		n, err := unix.Write(int(fd), s.out.rest)
		switch {
		case err == nil:
			s.out.rest = s.out.rest[n:]
		case errors.Is(err, unix.EAGAIN):
			return false
		case !errors.Is(err, unix.EINTR):
			s.record(err)
			s.out.err = err
			return true
		}
	}
	return true
}

// record keeps the most telling error. EPIPE tells least: it follows any other
// error, and comes first only if the peer had already ended cleanly.
func (s *system) record(err error) {
	if err != nil && (s.fault == nil || errors.Is(s.fault, unix.EPIPE)) {
		s.fault = err
	}
}

func (s *system) failed() (failed, afterEOF bool) {
	if s.raw == nil {
		return false, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record(s.raw.Control(func(fd uintptr) {
		if errno, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR); errno != 0 {
			s.record(syscall.Errno(errno))
		}
	}))
	return s.fault != nil, errors.Is(s.fault, unix.EPIPE)
}

func (s *system) limitUnsent() {
	if s.raw == nil {
		return
	}
	// Only latency suffers where this is refused.
	_ = s.raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
	})
}
