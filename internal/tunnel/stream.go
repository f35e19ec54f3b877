package tunnel

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// Credit is returned in lumps. The smallest is half the floor, so that a sender
// held to the floor always gets some back before the receiver runs dry.
const (
	minCredit = floor / 2
	maxCredit = 256 << 10
)

// A pipe is a transport's part of a Stream.
type pipe interface {
	// Read returns io.EOF only if the other end finished cleanly.
	Read(p []byte) (int, error)
	// wait returns when Read would not block, with a fitting size to read.
	wait() (int, error)
	watch() (stirred func() bool)
	Write(p []byte) (int, error)
	// chunk is the most to Write at once without delaying other streams.
	chunk() int
	closeWrite() error
	// close sends that signal and unblocks Read and Write. It does not block.
	close(code Code)
	SetReadDeadline(t time.Time) error
}

// A Stream is a net.Conn with half-close and abort. One goroutine may read from
// it while another writes.
type Stream struct {
	session  *Session
	id       uint64
	incoming bool
	pipe     pipe

	consumed int // read and not yet credited; owned by the reader
	carried  atomic.Int64
	writing  atomic.Bool
	readEOF  atomic.Bool

	// Guarded by session.mu.
	out            *budget
	group          string
	sent, received int  // not yet credited
	acknowledged   bool // the other end is known to have accepted the stream
	wroteEOF       bool
	closed         bool
	peerClosed     bool
	lost           error // why the other end takes no more, once it does not
	onAbort        func()
	resting        *splicer // whose outward pump is to be started when there is work
	writeDeadline  time.Time
	wake           chan struct{} // made for a writer that has to wait
}

var _ net.Conn = (*Stream)(nil)

// ReadName reads the first line of an accepted stream.
func (s *Stream) ReadName() (string, error) {
	name := make([]byte, 0, 64)
	for len(name) <= maxName {
		name = append(name, 0)
		last := name[len(name)-1:]
		if _, err := io.ReadFull(s, last); err != nil {
			return "", err
		}
		if last[0] == '\n' {
			line := string(name[:len(name)-1])
			s.join(line)
			return line, nil
		}
	}
	return "", fmt.Errorf("%w: a stream's name is over %d bytes", errProtocol, maxName)
}

// Read implements io.Reader. It returns io.EOF only after a clean end. Data
// that was sent before an abort is still delivered.
func (s *Stream) Read(p []byte) (int, error) {
	s.repay()
	n, err := s.pipe.Read(p)
	s.consumed += n
	s.session.meter.Received.Add(int64(n))
	s.carried.Add(int64(n))
	if errors.Is(err, io.EOF) {
		s.readEOF.Store(true)
	}
	return n, s.explain(err)
}

// Carried returns the bytes that have been read and written.
func (s *Stream) Carried() int64 { return s.carried.Load() }

// EndedCleanly reports whether the other end is known to have finished its data.
func (s *Stream) EndedCleanly() bool {
	return s.readEOF.Load() || errors.Is(s.Lost(), finished)
}

// Watch is for a stream that is put aside. Until the next Read, stirred reports
// whether data or its end has come.
func (s *Stream) Watch() (stirred func() bool) { return s.pipe.watch() }

// Lost returns why the other end takes no more, or nil.
func (s *Stream) Lost() error {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	return s.lost
}

// repay credits what earlier reads took. The caller is back for more, so those
// bytes have left its buffer too.
func (s *Stream) repay() {
	if s.consumed < minCredit {
		return
	}
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	if s.closed || s.received > s.consumed && s.consumed < maxCredit {
		return
	}
	s.session.in.add(&s.received, -min(s.consumed, s.received))
	s.session.transport.credit(s.id, s.consumed)
	s.consumed = 0
}

// explain replaces a transport's error with its cause.
func (s *Stream) explain(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	if code, ok := errors.AsType[Code](err); ok {
		return code
	}
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	if cause := s.unwritable(); cause != nil {
		return cause
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return lost(err)
}

func (s *Stream) unwritable() error {
	if s.closed {
		return net.ErrClosed
	}
	return s.lost
}

// Write implements io.Writer. It blocks while the other end is not reading.
func (s *Stream) Write(p []byte) (written int, err error) {
	s.writing.Store(true)
	defer s.writing.Store(false)
	for written < len(p) {
		n, err := s.room(min(len(p)-written, s.pipe.chunk()), true, nil)
		if err != nil {
			return written, err
		}
		n, err = s.pipe.Write(p[written : written+n])
		s.session.meter.Sent.Add(int64(n))
		s.carried.Add(int64(n))
		if written += n; err != nil {
			return written, s.explain(err)
		}
	}
	return written, nil
}

// room waits until some of want bytes may be sent, returns how many, and if
// reserve is set counts them as sent. While it waits it calls check, if there
// is one, every pollInterval, and gives up on an error.
func (s *Stream) room(want int, reserve bool, check func() error) (int, error) {
	for {
		s.session.mu.Lock()
		n := min(want, s.out.room(s.sent))
		if !s.acknowledged {
			n = min(n, firstWindow-s.sent)
		}
		pause, err := pollInterval, s.unwritable()
		if !s.writeDeadline.IsZero() {
			if pause = min(pause, time.Until(s.writeDeadline)); pause <= 0 && err == nil {
				err = os.ErrDeadlineExceeded
			}
		}
		if err != nil || n > 0 {
			if err == nil && reserve {
				s.out.add(&s.sent, n)
			}
			s.session.mu.Unlock()
			return n, err
		}
		if s.wake == nil {
			s.wake = make(chan struct{}, 1)
		}
		wake := s.wake
		s.session.mu.Unlock()

		select {
		case <-wake:
		case <-time.After(pause):
			if check != nil {
				if err := check(); err != nil {
					return 0, err
				}
			}
		}
	}
}

// CloseWrite tells the other end that all data has been sent.
func (s *Stream) CloseWrite() error {
	s.session.mu.Lock()
	err, again := s.unwritable(), s.wroteEOF
	s.session.mu.Unlock()
	if err != nil || again {
		return err
	}
	if err := s.pipe.closeWrite(); err != nil {
		return s.explain(err)
	}
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	s.wroteEOF = true
	return nil
}

// Close ends the stream as a socket's Close would: the other end reads all that
// was written and then io.EOF, and its writes fail. Interrupting a Write makes
// it an abort.
func (s *Stream) Close() error {
	if s.writing.Load() || s.CloseWrite() != nil {
		s.Abort(Aborted)
	} else {
		s.Abort(finished)
	}
	return nil
}

// Abort ends the stream so that the other end gets code as an error. It does
// not block.
func (s *Stream) Abort(code Code) {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	if s.closed {
		return
	}
	s.closed = true
	s.onAbort = nil
	s.session.in.add(&s.received, -s.received)
	s.signal()
	s.rouse()
	// The signal leaves under the lock, so the other end learns that this stream
	// has ended before it sees the one that takes its place.
	s.pipe.close(code)
	s.session.forget(s)
}

// credited handles that signal. The caller holds session.mu.
func (s *Stream) credited(n int) {
	s.acknowledged = true
	s.out.add(&s.sent, -min(n, s.sent))
	s.signal()
}

// closedByPeer handles that signal. The caller holds session.mu.
func (s *Stream) closedByPeer(code Code) {
	if s.peerClosed {
		return
	}
	s.peerClosed = true
	s.out.add(&s.sent, -s.sent)
	s.lose(code)
	s.session.forget(s)
}

// lose records that the other end takes no more. The caller holds session.mu.
func (s *Stream) lose(err error) {
	if s.lost != nil {
		return
	}
	s.lost = err
	s.signal()
	s.rouse()
	if s.onAbort != nil && !errors.Is(err, finished) {
		s.onAbort()
	}
}

func (s *Stream) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// LocalAddr returns this end of the tunnel.
func (s *Stream) LocalAddr() net.Addr { return s.session.local }

// RemoteAddr returns the other end of the tunnel.
func (s *Stream) RemoteAddr() net.Addr { return s.session.remote }

// SetDeadline implements net.Conn.
func (s *Stream) SetDeadline(t time.Time) error {
	return errors.Join(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

// SetReadDeadline implements net.Conn.
func (s *Stream) SetReadDeadline(t time.Time) error {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	if s.closed {
		return net.ErrClosed
	}
	return s.pipe.SetReadDeadline(t)
}

// SetWriteDeadline bounds the wait for credit.
func (s *Stream) SetWriteDeadline(t time.Time) error {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	s.writeDeadline = t
	s.signal()
	return nil
}
