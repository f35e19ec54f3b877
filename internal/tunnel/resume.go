package tunnel

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/warren-rde/warren/internal/notify"
	"github.com/warren-rde/warren/internal/socket"
)

// A Resumable is a connection that outlives the Streams that carry it. It has one of those at a
// time, its path, and is detached while it has none.
//
// It adds nothing to the data. On a path, Credit and Close travel from one end to the other, through
// any gateways between, so Credit also says which bytes will never be needed again. Each end keeps
// the rest, and sends it again on the next path. An end is done once it has closed and has heard
// the other end's Close.
//
// One goroutine may read from it while another writes.
type Resumable struct {
	local, remote net.Addr
	// owner is called, without mu, after the connection has been detached, attached or ended.
	owner func()
	// opener is set at the end that finds the new paths.
	opener bool

	// mu is taken after a Session's, so nothing under it may take that of a path.
	mu    notify.Mutex
	path  *Stream
	heard bool // the other end has answered on path
	// confirmed says that it has done so on some path, and so knows that the connection exists.
	confirmed bool
	skipping  bool // path begins with data that was received before, and is being read past

	// Offsets count from the connection's first byte.
	replay            replayBuffer
	acked, sent       int64 // how far the other end has credited, and how far path has been written
	flushing          bool  // a goroutine is writing to path
	inFlight          int64 // the offset of what that goroutine is writing
	writing           bool  // Write is running
	wroteEOF, sentEOF bool
	refusedWrite      bool // a write has failed because of peerErr

	received int64
	readEOF  bool

	closed, sentClose bool
	code              Code  // what this end has closed with
	peerErr           error // why the other end accepts no more data, or nil
	ended             bool
	onAbort           func()

	readDeadline, writeDeadline time.Time
}

var _ Conn = (*Resumable)(nil)

func newResumable(first *Stream) *Resumable {
	return &Resumable{local: first.LocalAddr(), remote: first.RemoteAddr()}
}

// attach makes path the one that carries the connection. The other end has everything before
// peerReceived, and sends from peerSent on. attach reports false if those offsets cannot be current.
// Otherwise it returns once it has read past what it had received before.
func (r *Resumable) attach(path *Stream, peerSent, peerReceived int64, acknowledge bool) bool {
	r.mu.Lock()
	skip := r.received - peerSent
	if r.ended || skip < 0 && !r.closed || r.sending() && (peerReceived < r.acked || peerReceived > r.replay.end) {
		r.mu.Unlock()
		return false
	}
	if acknowledge {
		path.acknowledge()
	}
	old, skipping := r.path, skip > 0 && !r.closed
	r.path, r.heard, r.skipping = path, false, skipping
	r.sent, r.sentEOF, r.sentClose = peerReceived, false, false
	r.ack(peerReceived - r.acked)
	deadline, hasBacklog := r.readDeadline, r.replay.end > peerReceived || r.wroteEOF || r.closed
	r.mu.Broadcast()
	r.mu.Unlock()

	if old != nil {
		old.Abort(UpstreamLost)
	}
	path.observe(r)
	if hasBacklog {
		go r.flush()
	}
	if skipping {
		if _, err := io.CopyN(io.Discard, path, skip); err != nil {
			_ = r.readFailed(path, err) // The reader meets it again.
		}
		r.mu.Lock()
		r.skipping = r.skipping && r.path != path
		r.mu.Broadcast()
		r.mu.Unlock()
	}
	if !deadline.IsZero() {
		_ = path.SetReadDeadline(deadline) // It fails only on a path that has been given up.
	}
	return true
}

// aborted reports whether this end has closed with an error. The caller holds mu.
func (r *Resumable) aborted() bool { return r.closed && r.code != finished }

// sending reports whether what this end has written is still to be delivered. The caller holds mu.
func (r *Resumable) sending() bool { return !r.ended && !r.aborted() && r.peerErr == nil }

// credited implements observer.
func (r *Resumable) credited(path *Stream, n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.path != path {
		return
	}
	r.ack(int64(n))
	r.confirmed = true
	if !r.heard {
		r.heard = true
		r.mu.Broadcast()
	}
}

// ack lets go of n more bytes. The caller holds mu.
func (r *Resumable) ack(n int64) {
	r.acked += n
	keepFrom := r.acked
	if !r.sending() {
		keepFrom = r.replay.end
	}
	if r.flushing {
		keepFrom = min(keepFrom, r.inFlight)
	}
	r.replay.trim(keepFrom)
}

// peerClosed implements observer.
func (r *Resumable) peerClosed(path *Stream, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.path != path:
	case errors.Is(err, ErrLost):
		r.detach()
	default:
		r.heard = true
		r.setPeerErr(err)
		if r.closed {
			go r.flush()
		}
	}
}

// detach gives up the path. The caller holds mu.
func (r *Resumable) detach() {
	path := r.path
	r.path, r.heard, r.skipping = nil, false, false
	r.mu.Broadcast()
	go func() {
		path.Abort(UpstreamLost)
		r.owner()
	}()
}

// setPeerErr records that the other end accepts no more data. The caller holds mu.
func (r *Resumable) setPeerErr(err error) {
	if r.peerErr == nil || errors.Is(r.peerErr, finished) && !errors.Is(err, finished) && !r.readEOF {
		r.peerErr = err
		r.ack(0)
		if r.onAbort != nil && !errors.Is(err, finished) {
			r.onAbort()
		}
	}
	r.mu.Broadcast()
}

// end forgets the connection. Unless both ends have closed it, cause is why. With onlyDetached, it
// leaves a connection alone that has a path.
func (r *Resumable) end(cause error, onlyDetached bool) {
	r.mu.Lock()
	path, code := r.path, r.code
	if r.ended || onlyDetached && path != nil {
		r.mu.Unlock()
		return
	}
	if cause != nil {
		r.setPeerErr(cause)
		code = codeFor(cause)
	} else if !r.sentEOF {
		code = cmp.Or(code, Aborted)
	}
	r.ended, r.path = true, nil
	r.ack(0)
	r.mu.Broadcast()
	r.mu.Unlock()
	if path != nil {
		path.Abort(code)
	}
	r.owner()
}

// await waits until ready holds. The caller holds mu, which is released meanwhile. While it waits
// it calls check, if there is one, every pollInterval, and gives up if that fails.
func (r *Resumable) await(ready func() bool, deadline *time.Time, check func() error) error {
	for !ready() {
		var timeout <-chan time.Time
		if !deadline.IsZero() && time.Until(*deadline) <= 0 {
			return os.ErrDeadlineExceeded
		} else if !deadline.IsZero() || check != nil {
			timeout = time.After(pollInterval)
		}
		changed := r.mu.Changed()
		r.mu.Unlock()
		var err error
		select {
		case <-changed:
		case <-timeout:
			if check != nil {
				err = check()
			}
		}
		r.mu.Lock()
		if err != nil {
			return err
		}
	}
	return nil
}

// Close ends the connection as a socket's Close would. What was written is still delivered,
// on a later path if need be. Interrupting a Write makes it an abort.
func (r *Resumable) Close() error {
	r.mu.Lock()
	code := finished
	if r.writing {
		code = Aborted
	} else if !r.closed {
		r.wroteEOF = true
	}
	r.mu.Unlock()
	r.Abort(code)
	return nil
}

// Abort ends the connection so that the other end gets code as an error, on a later path if need be.
func (r *Resumable) Abort(code Code) {
	r.mu.Lock()
	if r.closed {
		r.mu.Unlock()
		return
	}
	r.closed, r.code, r.onAbort = true, code, nil
	path, reading := r.path, !r.readEOF
	r.mu.Broadcast()
	r.mu.Unlock()
	switch {
	case path != nil && code != finished:
		path.Abort(code) // This also ends a write that waits for credit.
	case path != nil && reading:
		_ = path.SetReadDeadline(time.Unix(1, 0)) // The path may stay open for a replay, but a Read must not.
	}
	r.flush()
}

// Wait returns when both ends have closed the connection, it cannot be resumed, or ctx has ended.
func (r *Resumable) Wait(ctx context.Context) error {
	return r.mu.Await(ctx, func() bool { return r.ended })
}

// Splice implements Conn.
func (r *Resumable) Splice(conn socket.Duplex) (sent, received int64, err error) {
	conn.ResetOnClose(true)
	return splice(r, socketEnd{conn})
}

// OnAbort implements Conn. The loss of a path does not count.
func (r *Resumable) OnAbort(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onAbort = f
	if r.peerErr != nil && !errors.Is(r.peerErr, finished) {
		f()
	}
}

// PeerErr implements Conn.
func (r *Resumable) PeerErr() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.peerErr
}

// EndedCleanly implements Conn.
func (r *Resumable) EndedCleanly() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.readEOF || errors.Is(r.peerErr, finished)
}

func (r *Resumable) failed() (failed, complete bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closed || r.peerErr != nil, !r.closed && errors.Is(r.peerErr, finished)
}

func (r *Resumable) finish(err error) {
	code := finishCode(err)
	if code == UpstreamLost {
		code = Aborted // The other end would wait for a new path.
	}
	r.Abort(code)
}

// LocalAddr returns this end of the first path's tunnel.
func (r *Resumable) LocalAddr() net.Addr { return r.local }

// RemoteAddr returns the other end of the first path's tunnel.
func (r *Resumable) RemoteAddr() net.Addr { return r.remote }

// SetDeadline implements net.Conn.
func (r *Resumable) SetDeadline(t time.Time) error {
	return errors.Join(r.SetReadDeadline(t), r.SetWriteDeadline(t))
}

// SetReadDeadline implements net.Conn.
func (r *Resumable) SetReadDeadline(t time.Time) error {
	r.mu.Lock()
	r.readDeadline = t
	path, readable := r.path, r.path != nil && !r.skipping && !r.closed
	r.mu.Broadcast()
	r.mu.Unlock()
	if readable {
		_ = path.SetReadDeadline(t) // It fails only on a path that has been given up.
	}
	return nil
}

// SetWriteDeadline bounds the wait for credit or for a path.
func (r *Resumable) SetWriteDeadline(t time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writeDeadline = t
	r.mu.Broadcast()
	return nil
}
