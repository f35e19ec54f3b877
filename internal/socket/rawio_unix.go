//go:build linux || darwin

package socket

import (
	"cmp"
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

// rawIO does a Conn's I/O on the descriptor itself.
type rawIO struct {
	raw syscall.RawConn // nil if the connection is not plain TCP

	// The callbacks are made once and keep their arguments here, so that
	// reading and writing allocate nothing.
	readFunc, writeFunc func(fd uintptr) bool
	in                  struct {
		into []byte // or nil, to get a Buffer of size
		size int
		got  *Buffer
		err  error
	}
	out struct {
		unsent []byte
		noWait bool
		err    error
	}

	// The kernel reports a reset to one system call only, and a read after that
	// sees a clean end. So every other call records the error under mu.
	mu      sync.Mutex
	failure error
}

func (s *rawIO) init(conn net.Conn) {
	switch conn.(type) {
	case *net.TCPConn, *net.UnixConn:
		s.raw, _ = conn.(syscall.Conn).SyscallConn()
		s.readFunc, s.writeFunc = s.readOnce, s.writeAll
	}
}

func (s *rawIO) read(conn net.Conn, p []byte) (int, error) {
	if s.raw == nil || len(p) == 0 {
		return conn.Read(p)
	}
	s.in.into = p
	err := s.awaitRead()
	n := len(s.in.into)
	s.in.into = nil
	if err != nil {
		return 0, err
	}
	return n, nil
}

func (s *rawIO) readBuffer(conn net.Conn, size int) (*Buffer, error) {
	if s.raw == nil {
		return plainRead(conn, size)
	}
	s.in.size = size
	err := s.awaitRead()
	b := s.in.got
	s.in.got = nil
	return b, err
}

func (s *rawIO) awaitRead() error {
	err := s.raw.Read(s.readFunc)
	if failed, ok := err.(*net.OpError); ok { //nolint:errorlint // It is never wrapped.
		failed.Op = "read" // net/http recognises a client that has gone by this.
	}
	err, s.in.err = cmp.Or(err, s.in.err), nil
	return err
}

// readOnce gives its buffer back when there is nothing to read yet.
func (s *rawIO) readOnce(fd uintptr) (done bool) {
	var b *Buffer
	p := s.in.into
	if p == nil {
		b = NewBuffer(s.in.size)
		p = b.B[:s.in.size]
	}
	n, err := receive(fd, p)
	for errors.Is(err, unix.EINTR) {
		n, err = receive(fd, p)
	}
	switch {
	case n > 0 && b == nil:
		s.in.into = p[:n]
		return true
	case n > 0:
		b.B, s.in.got = p[:n], b
		return true
	case b != nil:
		b.Release()
	}
	if errors.Is(err, unix.EAGAIN) {
		return false
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.record(err)
	if s.failure == nil || errors.Is(s.failure, unix.EPIPE) && err == nil {
		s.in.err = io.EOF
	} else {
		s.in.err = &net.OpError{Op: "read", Net: "tcp", Err: s.failure}
	}
	return true
}

func (s *rawIO) write(conn net.Conn, p []byte) (int, error) {
	if s.raw == nil {
		return conn.Write(p)
	}
	s.out.unsent = p
	err := s.raw.Write(s.writeFunc)
	if err == nil {
		err = os.NewSyscallError("write", s.out.err)
	}
	n := len(p) - len(s.out.unsent)
	s.out.unsent, s.out.err = nil, nil
	return n, err
}

// tryWrite is write without waiting. An error is recorded, so the next call reports it.
func (s *rawIO) tryWrite(conn net.Conn, p []byte) (n int) {
	if s.raw != nil {
		s.out.noWait = true
		n, _ = s.write(conn, p)
		s.out.noWait = false
	}
	return n
}

func (s *rawIO) writeAll(fd uintptr) (done bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.out.unsent) > 0 {
		n, err := send(fd, s.out.unsent)
		switch {
		case err == nil:
			s.out.unsent = s.out.unsent[n:]
		case errors.Is(err, unix.EAGAIN):
			return s.out.noWait
		case !errors.Is(err, unix.EINTR):
			s.record(err)
			s.out.err = err
			return true
		}
	}
	return true
}

// record keeps the most informative error. EPIPE is the least informative: it follows any other
// error, and comes first only if the peer had already ended cleanly.
func (s *rawIO) record(err error) {
	if err != nil && (s.failure == nil || errors.Is(s.failure, unix.EPIPE)) {
		s.failure = err
	}
}

func (s *rawIO) failed() (failed, afterEOF bool) {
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
	return s.failure != nil, errors.Is(s.failure, unix.EPIPE)
}

func (s *rawIO) limitUnsent() {
	if s.raw == nil {
		return
	}
	// Only latency suffers where this is refused.
	_ = s.raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
	})
}
