package tunnel

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/socket"
)

// Credit is returned in batches. The smallest is half of minWindow, so that a sender which
// is limited to that window always gets some back before the receiver runs out of data.
const (
	minCredit = minWindow / 2
	maxCredit = 256 << 10
)

// A transportStream is a transport's part of a Stream.
type transportStream interface {
	// Read returns io.EOF only if the other end finished cleanly.
	Read(p []byte) (int, error)
	// awaitData returns when Read would not block, with a suitable size to read.
	awaitData() (int, error)
	watchReadable() (readable func() bool)
	Write(p []byte) (int, error)
	// maxWrite is the most to Write at once without delaying other streams.
	maxWrite() int
	closeWrite() error
	// close sends a Close signal and unblocks Read and Write. It does not block.
	close(code Code)
	SetReadDeadline(t time.Time) error
}

// A Conn leads to a service or to its client. It is a *Stream or a *Resumable, and Stream documents the methods.
type Conn interface {
	net.Conn
	CloseWrite() error
	Abort(Code)
	OnAbort(func())
	PeerErr() error
	EndedCleanly() bool
	WatchReadable() (readable func() bool)
	Splice(socket.Duplex) (sent, received int64, err error)
}

// A Stream is a net.Conn with half-close and abort. One goroutine may read from
// it while another writes.
type Stream struct {
	session  *Session
	id       uint64
	incoming bool
	inner    transportStream

	consumed    int    // read and not yet credited; owned by the reader
	onRead      func() // set before the first Read
	relayed     bool   // a relay sends its credit; set before the first Read of data
	transferred atomic.Int64
	writing     atomic.Bool
	readEOF     atomic.Bool

	// Guarded by session.mu.
	out            *budget
	group          string
	sent, received int  // not yet credited
	acknowledged   bool // the other end is known to have accepted the stream
	gotCredit      bool
	wroteEOF       bool
	closed         bool
	peerClosed     bool
	peerErr        error // why the other end accepts no more data, or nil
	onAbort        func()
	observer       observer // set on a path of a resumable connection
	parked         *splicer // the splice whose outward pump is parked on this stream
	writeDeadline  time.Time
	writable       chan struct{} // made for a writer that has to wait
}

var _ Conn = (*Stream)(nil)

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
			s.joinGroup(line)
			return line, nil
		}
	}
	return "", fmt.Errorf("%w: a stream's name is over %d bytes", errProtocol, maxName)
}

// Read implements io.Reader. It returns io.EOF only after a clean end. Data
// that was sent before an abort is still delivered.
func (s *Stream) Read(p []byte) (int, error) {
	s.returnCredit()
	n, err := s.inner.Read(p)
	s.consumed += n
	s.session.meter.Received.Add(int64(n))
	s.transferred.Add(int64(n))
	s.noteRead(n, err)
	if errors.Is(err, io.EOF) {
		s.readEOF.Store(true)
	}
	return n, s.translateError(err)
}

// OnRead has f called after each read that returns data, or its clean end. Call it before the first
// read. f must not block.
func (s *Stream) OnRead(f func()) { s.onRead = f }

func (s *Stream) noteRead(n int, err error) {
	if s.onRead != nil && (n > 0 || errors.Is(err, io.EOF)) {
		s.onRead()
	}
}

// BytesTransferred returns the bytes that have been read and written.
func (s *Stream) BytesTransferred() int64 { return s.transferred.Load() }

// EndedCleanly reports whether the other end is known to have finished its data.
func (s *Stream) EndedCleanly() bool {
	return s.readEOF.Load() || errors.Is(s.PeerErr(), finished)
}

// WatchReadable is for a stream that is kept idle. Until the next Read, readable reports whether data or
// the stream's end has arrived.
func (s *Stream) WatchReadable() (readable func() bool) { return s.inner.watchReadable() }

// PeerErr returns why the other end accepts no more data, or nil.
func (s *Stream) PeerErr() error {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	return s.peerErr
}

// returnCredit credits what earlier reads consumed. The caller is back for more, so those bytes
// have left its buffer too.
func (s *Stream) returnCredit() {
	if s.consumed < minCredit {
		return
	}
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	if s.closed || s.received > s.consumed && s.consumed < maxCredit {
		return
	}
	s.creditLocked()
}

func (s *Stream) creditLocked() {
	s.session.in.add(&s.received, -min(s.consumed, s.received))
	if !s.relayed {
		s.session.transport.sendCredit(s.id, s.consumed)
	}
	s.consumed = 0
}

// translateError replaces a transport's error with its cause.
func (s *Stream) translateError(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	if code, ok := errors.AsType[Code](err); ok {
		return code
	}
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	if cause := s.writeErrLocked(); cause != nil {
		return cause
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return lostError(err)
}

func (s *Stream) writeErrLocked() error {
	if s.closed {
		return net.ErrClosed
	}
	return s.peerErr
}

// Write implements io.Writer. It blocks while the other end is not reading.
func (s *Stream) Write(p []byte) (written int, err error) {
	s.writing.Store(true)
	defer s.writing.Store(false)
	for written < len(p) {
		n, err := s.awaitWindow(min(len(p)-written, s.inner.maxWrite()), true, nil)
		if err != nil {
			return written, err
		}
		n, err = s.inner.Write(p[written : written+n])
		s.session.meter.Sent.Add(int64(n))
		s.transferred.Add(int64(n))
		written += n
		if err != nil {
			return written, s.translateError(err)
		}
	}
	return written, nil
}

// awaitWindow waits until some of want bytes may be sent, and returns how many. If reserve is set,
// it counts them as sent. While it waits it calls check, if there is one, every pollInterval, and
// gives up if that fails.
func (s *Stream) awaitWindow(want int, reserve bool, check func() error) (int, error) {
	for {
		s.session.mu.Lock()
		n := min(want, s.out.available(s.sent))
		if !s.acknowledged {
			n = min(n, initialWindow-s.sent)
		}
		if !reserve && n < want && n < s.sent/4 {
			n = 0 // More credit is on its way. Small writes would be credited in small steps, and so stay small.
		}
		pause, err := pollInterval, s.writeErrLocked()
		if !s.writeDeadline.IsZero() {
			pause = min(pause, time.Until(s.writeDeadline))
			if pause <= 0 && err == nil {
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
		if s.writable == nil {
			s.writable = make(chan struct{}, 1)
		}
		writable := s.writable
		s.session.mu.Unlock()

		select {
		case <-writable:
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
	err, again := s.writeErrLocked(), s.wroteEOF
	s.session.mu.Unlock()
	if err != nil || again {
		return err
	}
	if err := s.inner.closeWrite(); err != nil {
		return s.translateError(err)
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
	wake(s.writable)
	s.unparkLocked()
	// The signal leaves under the lock, so the other end learns that this stream
	// has ended before it sees the one that takes its place.
	s.inner.close(code)
	s.session.removeIfClosedLocked(s)
}

// handleCreditLocked acts on a Credit signal.
func (s *Stream) handleCreditLocked(n int) {
	n = min(n, s.sent)
	s.acknowledged, s.gotCredit = true, true
	s.out.add(&s.sent, -n)
	wake(s.writable)
	if s.observer != nil {
		s.observer.credited(s, n)
	}
}

// handleCloseLocked acts on a Close signal.
func (s *Stream) handleCloseLocked(code Code) {
	if s.peerClosed {
		return
	}
	s.peerClosed = true
	s.out.add(&s.sent, -s.sent)
	s.setPeerErrLocked(code)
	s.session.removeIfClosedLocked(s)
}

// setPeerErrLocked records that the other end accepts no more data.
func (s *Stream) setPeerErrLocked(err error) {
	if s.peerErr != nil {
		return
	}
	s.peerErr = err
	wake(s.writable)
	s.unparkLocked()
	if s.onAbort != nil && !errors.Is(err, finished) {
		s.onAbort()
	}
	if s.observer != nil {
		s.observer.peerClosed(s, err)
	}
}

// wake signals on ch without blocking. The channel has room for one signal, or is nil.
func wake(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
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
	return s.inner.SetReadDeadline(t)
}

// SetWriteDeadline bounds the wait for credit.
func (s *Stream) SetWriteDeadline(t time.Time) error {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	s.writeDeadline = t
	wake(s.writable)
	return nil
}
