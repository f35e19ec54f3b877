package tunnel

import (
	"cmp"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/socket"
)

// pollInterval bounds how long a broken connection goes unnoticed while nothing
// reads from it or writes to it.
const pollInterval = 500 * time.Millisecond

// A spliceEnd is one side of a splice.
type spliceEnd interface {
	// writeBuffer takes over b.
	writeBuffer(b *socket.Buffer) (int, error)
	CloseWrite() error
	// awaitWritable waits until the end accepts data, and returns how much. It fails if from
	// breaks meanwhile.
	awaitWritable(from spliceEnd) (int, error)
	// ReadBuffer waits for data, holding no buffer until it comes.
	ReadBuffer(limit int) (*socket.Buffer, error)
	// failed reports whether the end accepts no more data, and if so whether all that it sent is
	// nevertheless complete.
	failed() (failed, complete bool)
	// finish closes the end: cleanly if err is nil, and otherwise with it.
	finish(err error)
}

// Splice copies between the stream and conn in both directions until both are
// done, and closes both. Half-closes pass through, and whatever ends one side
// abruptly, even the death of this process, reaches the other as an error.
// It returns the bytes written to the stream and to conn.
func (s *Stream) Splice(conn socket.Duplex) (sent, received int64, err error) {
	conn.ResetOnClose(true)
	return splice(s, socketEnd{conn})
}

// SpliceStream is Splice between two streams. Abort codes pass through.
func (s *Stream) SpliceStream(other *Stream) (sent, received int64, err error) {
	return splice(s, other)
}

// Join is Splice between two connections.
func Join(a, b socket.Duplex) (toA, toB int64, err error) {
	a.ResetOnClose(true)
	b.ResetOnClose(true)
	return splice(socketEnd{a}, socketEnd{b})
}

// A splicer joins two ends with a pump for each direction. Index i stands for ends[i] and for the
// data that flows toward it.
type splicer struct {
	ends     [2]spliceEnd
	written  [2]int64
	complete [2]atomic.Bool

	// While the outward pump is parked, data is written straight to direct, if the end is a plain
	// socket. What that did not accept is left for the pump in leftover.
	direct   *socket.Conn
	leftover *socket.Buffer

	running atomic.Int32
	done    sync.WaitGroup
	once    sync.Once
	stopped chan struct{}
	err     error
}

// The directions are named for a splice whose first end is a stream.
const inward, outward = 0, 1

func splice(a, b spliceEnd) (toA, toB int64, err error) {
	s := &splicer{ends: [2]spliceEnd{a, b}, stopped: make(chan struct{})}
	s.running.Store(2)
	for _, e := range s.ends {
		if stream, ok := e.(Conn); ok {
			// Read reports an abort only after the stream's data, which a pump that is
			// blocked in writing would never finish.
			stream.OnAbort(func() { time.AfterFunc(pollInterval, func() { s.stop(stream.PeerErr()) }) })
		}
	}
	if plain, ok := b.(socketEnd); ok {
		s.direct, _ = plain.Duplex.(*socket.Conn)
	}
	s.done.Add(2)
	if !s.park() {
		go s.run(outward)
	}
	s.run(inward)
	s.done.Wait()
	return s.written[0], s.written[1], s.err
}

// run copies toward ends[to].
func (s *splicer) run(to int) {
	dst, src := s.ends[to], s.ends[1-to]
	parked, readErr, writeErr := s.pump(to, dst, src)
	if parked {
		return
	}
	defer s.done.Done()
	if s.running.Add(-1) == 0 || readErr != nil {
		s.stop(errors.Join(readErr, writeErr))
		return
	}
	if writeErr != nil {
		// dst is gone, but what it sent before is still worth delivering. The other pump
		// can finish that only if src is not blocked in writing, so src's data is discarded.
		for {
			b, err := src.ReadBuffer(socket.MaxRead)
			if err != nil {
				return
			}
			b.Release()
			select {
			case <-s.stopped:
				return
			default:
			}
		}
	}
	// The connection is half-closed. Nothing reads from src now, so only polling shows whether it
	// is still there to be answered.
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for {
		select {
		case <-s.stopped:
			return
		case <-poll.C:
			if failed, _ := src.failed(); failed {
				s.stop(nil)
			}
		}
	}
}

func (s *splicer) pump(to int, dst, src spliceEnd) (parked bool, readErr, writeErr error) {
	var b *socket.Buffer
	if to == outward {
		b, s.leftover = s.leftover, nil
	}
	for {
		if b != nil {
			n, err := dst.writeBuffer(b)
			s.written[to] += int64(n)
			if err != nil {
				return false, nil, err
			}
		}
		if to == outward && s.park() {
			return true, nil, nil
		}
		limit, err := dst.awaitWritable(src)
		if errors.Is(err, errSourceFailed) {
			return false, err, nil
		} else if err != nil {
			return false, nil, err
		}
		b, err = src.ReadBuffer(limit)
		if errors.Is(err, io.EOF) {
			err = dst.CloseWrite()
			s.complete[to].Store(err == nil)
			return false, nil, err
		} else if err != nil {
			return false, err, nil
		}
	}
}

func (s *splicer) park() bool {
	stream, ok := s.ends[inward].(interface{ park(*splicer) bool })
	return ok && stream.park(s)
}

// stop closes both ends. Only one that got all its data is closed cleanly.
func (s *splicer) stop(err error) {
	s.once.Do(func() {
		s.err = err
		if err == nil {
			err = Aborted
		}
		for i, e := range s.ends {
			if s.complete[i].Load() {
				e.finish(nil)
			} else {
				e.finish(err)
			}
		}
		close(s.stopped)
	})
}

var errSourceFailed = errors.New("the connection broke while its data was held up")

func (s *Stream) awaitWritable(from spliceEnd) (int, error) {
	return s.awaitWindow(s.inner.maxWrite(), false, func() error { return sourceErr(from) })
}

// sourceErr returns errSourceFailed if from, which may be nil, has broken.
func sourceErr(from spliceEnd) error {
	if from != nil {
		if failed, complete := from.failed(); failed && !complete {
			return errSourceFailed
		}
	}
	return nil
}

func (s *Stream) writeBuffer(b *socket.Buffer) (int, error) {
	defer b.Release()
	return s.Write(b.B)
}

// ReadBuffer waits for data and returns up to limit bytes of it, in a buffer that the
// caller releases.
func (s *Stream) ReadBuffer(limit int) (*socket.Buffer, error) {
	s.returnCredit()
	size, err := s.inner.awaitData()
	if err != nil {
		s.noteRead(0, err)
		return nil, s.translateError(err)
	}
	size = min(size, limit)
	b := socket.NewBuffer(size)
	n, err := s.Read(b.B[:size])
	if n == 0 && err != nil {
		b.Release()
		return nil, err
	}
	b.B = b.B[:n]
	return b, nil
}

func (s *Stream) failed() (failed, complete bool) {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	err := s.writeErrLocked()
	return err != nil, errors.Is(err, finished)
}

func (s *Stream) finish(err error) { s.Abort(finishCode(err)) }

// finishCode returns the code with which a splice closes a stream. Another stream's clean
// Close is an error to this one, if it has cut its data short.
func finishCode(err error) Code {
	if err != nil {
		return cmp.Or(codeFor(err), Aborted)
	}
	return finished
}

// OnAbort has f called if the other end aborts the stream or the tunnel is lost. It replaces
// any earlier function, as a splice does. f runs under the session's lock, and must not use the stream.
func (s *Stream) OnAbort(f func()) {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	s.onAbort = f
	if s.peerErr != nil && !errors.Is(s.peerErr, finished) {
		f()
	}
}

type socketEnd struct{ socket.Duplex }

func (socketEnd) awaitWritable(spliceEnd) (int, error) { return socket.MaxRead, nil }

func (e socketEnd) writeBuffer(b *socket.Buffer) (int, error) {
	defer b.Release()
	return e.Write(b.B)
}

func (e socketEnd) failed() (failed, complete bool) { return e.Failed() }

func (e socketEnd) finish(err error) {
	if err == nil {
		e.ResetOnClose(false)
	}
	e.Close()
}
