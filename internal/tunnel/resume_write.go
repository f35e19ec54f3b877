package tunnel

import (
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"github.com/warren-rde/warren/internal/socket"
)

// Write implements io.Writer. It blocks while the other end is not reading, and while the
// connection is detached.
func (r *Resumable) Write(p []byte) (written int, err error) {
	r.setWriting(true)
	defer r.setWriting(false)
	for written < len(p) {
		n, err := r.awaitCredit(len(p)-written, nil)
		if err != nil {
			return written, err
		}
		b := socket.NewBuffer(n)
		b.Append(p[written : written+n])
		if _, err := r.writeBuffer(b); err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

func (r *Resumable) setWriting(writing bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writing = writing
}

// writeErr returns why nothing more can be written, or nil. The caller holds mu.
func (r *Resumable) writeErr() error {
	if r.closed || r.wroteEOF {
		return net.ErrClosed
	}
	return r.peerErr
}

func (r *Resumable) awaitWritable(from spliceEnd) (int, error) {
	return r.awaitCredit(socket.MaxRead, from)
}

// awaitCredit waits until a path has carried all that was written and has credit for some of want
// bytes. So what is kept for replay is never more than a path's credit allows.
func (r *Resumable) awaitCredit(want int, from spliceEnd) (int, error) {
	check := func() error {
		r.mu.Lock()
		deadline := r.writeDeadline
		r.mu.Unlock()
		if !deadline.IsZero() && time.Until(deadline) <= 0 {
			return os.ErrDeadlineExceeded
		}
		return sourceErr(from)
	}
	for unusable := (*Stream)(nil); ; {
		r.mu.Lock()
		err := r.await(func() bool {
			return r.writeErr() != nil || r.path != nil && r.path != unusable && !r.flushing && r.sent == r.replay.end
		}, &r.writeDeadline, check)
		if err == nil {
			err = r.writeErr()
			r.refusedWrite = r.refusedWrite || err != nil && from == nil
		}
		path := r.path
		r.mu.Unlock()
		if err != nil {
			return 0, err
		}
		n, err := path.awaitWindow(min(want, path.inner.maxWrite()), false, check)
		if err == nil || errors.Is(err, errSourceFailed) || errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		unusable = path
	}
}

// writeBuffer keeps b for replay, which spares bulk data a copy, and sends it if there is a path.
func (r *Resumable) writeBuffer(b *socket.Buffer) (int, error) {
	n := len(b.B)
	r.mu.Lock()
	if err := r.writeErr(); err != nil {
		r.refusedWrite = true
		r.mu.Unlock()
		b.Release()
		return 0, err
	}
	r.replay.add(b)
	r.flushAndUnlock()
	return n, nil
}

// CloseWrite tells the other end that all data has been sent.
func (r *Resumable) CloseWrite() error {
	r.mu.Lock()
	err := r.peerErr
	if r.closed {
		err = net.ErrClosed
	}
	r.wroteEOF = r.wroteEOF || err == nil
	r.flushAndUnlock()
	return err
}

// flush gives the path whatever it has not carried yet, unless another goroutine is doing so.
func (r *Resumable) flush() {
	r.mu.Lock()
	r.flushAndUnlock()
}

func (r *Resumable) flushAndUnlock() {
	if r.flushing {
		r.mu.Unlock()
		return
	}
	r.flushing = true
	for more := true; more; {
		more = r.sendNext()
	}
	r.flushing = false
	r.ack(0)
	r.mu.Broadcast()
	done := r.closed && r.peerErr != nil
	r.mu.Unlock()
	if done {
		r.end(nil, false)
	}
}

// sendNext sends data, the FIN or the Close, and reports false if none of them is due. The caller
// holds mu, which is released meanwhile. The path's errors arrive by peerClosed.
func (r *Resumable) sendNext() bool {
	path, code := r.path, r.code
	r.inFlight = r.sent
	switch {
	case path == nil || r.sentClose || r.peerErr != nil:
		return false
	case r.sent < r.replay.end && !r.aborted():
		data := r.replay.at(r.sent)
		r.sent += int64(len(data))
		r.mu.Unlock()
		_, _ = path.Write(data)
	case r.wroteEOF && !r.sentEOF && !r.aborted():
		r.sentEOF = true
		r.mu.Unlock()
		_ = path.CloseWrite()
	case r.closed && !r.closesLast():
		r.sentClose = true
		r.mu.Unlock()
		path.Abort(code)
	default:
		return false
	}
	r.mu.Lock()
	return true
}

// closesLast reports whether this end keeps its Close back until it has the other end's. An agent
// forgets a connection when it has both. If its own were lost then, the opener could never learn that all went well.
func (r *Resumable) closesLast() bool { return r.opener && r.code == finished && r.readEOF }

// A replayBuffer has the last bytes that were written, in pooled buffers. Their bytes never move.
type replayBuffer struct {
	chunks     []*socket.Buffer
	start, end int64 // the offsets of the first chunk's first byte, and of the next byte to be added
}

// add takes over b. It copies what would waste memory.
func (q *replayBuffer) add(b *socket.Buffer) {
	q.end += int64(len(b.B))
	var last *socket.Buffer
	if len(q.chunks) > 0 {
		last = q.chunks[len(q.chunks)-1]
	}
	switch {
	case last != nil && len(b.B) <= min(smallWrite, cap(last.B)-len(last.B)):
	case cap(b.B) > max(2*len(b.B), socket.MinBuffer):
		last = socket.NewBuffer(len(b.B))
		q.chunks = append(q.chunks, last)
	default:
		q.chunks = append(q.chunks, b)
		return
	}
	last.Append(b.B)
	b.Release()
}

// at returns the bytes from an offset to the end of its chunk.
func (q *replayBuffer) at(offset int64) []byte {
	for i, end := len(q.chunks)-1, q.end; ; i-- {
		chunk := q.chunks[i].B
		if end -= int64(len(chunk)); end <= offset {
			return chunk[offset-end:]
		}
	}
}

// trim releases the chunks that lie wholly before an offset.
func (q *replayBuffer) trim(offset int64) {
	n := 0
	for ; n < len(q.chunks) && q.start+int64(len(q.chunks[n].B)) <= offset; n++ {
		q.start += int64(len(q.chunks[n].B))
		q.chunks[n].Release()
	}
	if n > 0 {
		q.chunks = slices.Delete(q.chunks, 0, n)
	}
}
