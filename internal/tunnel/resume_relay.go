package tunnel

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/warren-rde/warren/internal/socket"
)

// A relay joins two streams into one path of a resumable connection. Unlike a splice, it credits and
// closes each stream only when the other end of the other stream does. So neither end of the
// connection lets go of anything that would be lost with this gateway.
type relay struct {
	streams [2]*Stream
	// directions[i] is the data that comes from streams[i].
	directions [2]relayDirection
}

type relayDirection struct {
	written int64
	// owed is how much has been read and not yet credited.
	owed atomic.Int64
	// closed is closed when the sender has closed, or is lost.
	closed chan struct{}

	// The receiver's session guards these.
	pending      int // credit that is too small to pass on by itself
	acknowledged bool
}

// Relay carries a path between a stream from its opener and one toward the agent, until both ends
// have closed it or ctx ends. It returns the bytes sent to the agent and received from it, and why the
// agent's side ended, if not cleanly.
func Relay(ctx context.Context, opener, agent *Stream) (in, out int64, err error) {
	r := &relay{streams: [2]*Stream{opener, agent}}
	for i, stream := range r.streams {
		r.directions[i].closed, stream.relayed = make(chan struct{}), true
	}
	for _, stream := range r.streams {
		stream.observe(r)
	}
	defer context.AfterFunc(ctx, r.drop)()
	var inward sync.WaitGroup
	inward.Go(func() { r.forward(ctx, 0) })
	r.forward(ctx, 1)
	inward.Wait()
	if err = agent.PeerErr(); errors.Is(err, finished) {
		err = nil
	}
	return r.directions[0].written, r.directions[1].written, err
}

// drop tells both ends that the path is lost.
func (r *relay) drop() {
	for _, stream := range r.streams {
		stream.Abort(UpstreamLost)
	}
}

func (r *relay) indexOf(stream *Stream) int {
	if stream == r.streams[0] {
		return 0
	}
	return 1
}

// credited implements observer.
func (r *relay) credited(receiver *Stream, n int) {
	from := 1 - r.indexOf(receiver)
	d := &r.directions[from]
	// Signals are never held up, so a flood of tiny ones must not reach a tunnel that others share.
	if d.pending += n; d.pending >= minCredit || !d.acknowledged {
		d.owed.Add(int64(-d.pending))
		r.sendCredit(from, d.pending)
		d.pending, d.acknowledged = 0, true
	}
}

func (r *relay) sendCredit(to, n int) {
	r.streams[to].session.transport.sendCredit(r.streams[to].id, n)
}

// creditAll is for data that nobody wants any more. Its sender may read nothing until it has got rid of that.
func (r *relay) creditAll(to int) {
	if n := r.directions[to].owed.Swap(0); n >= minCredit {
		r.sendCredit(to, int(n))
	} else {
		r.directions[to].owed.Add(n)
	}
}

// peerClosed implements observer.
func (r *relay) peerClosed(stream *Stream, err error) {
	i := r.indexOf(stream)
	close(r.directions[i].closed)
	if errors.Is(err, finished) {
		r.creditAll(1 - i)
	} else if errors.Is(err, ErrLost) {
		go r.drop()
	}
}

// forward passes on the data, the FIN and then the Close that come from one stream.
func (r *relay) forward(ctx context.Context, from int) {
	src, dst := r.streams[from], r.streams[1-from]
	complete := r.copyData(from)
	select {
	case <-r.directions[from].closed:
	case <-ctx.Done():
		r.drop()
		return
	}
	code := codeFor(src.PeerErr())
	if code == finished && !complete {
		// Either the receiver has closed too, or the rest of the data must come by another path.
		code = UpstreamLost
		if err := dst.PeerErr(); err != nil && !errors.Is(err, ErrLost) {
			code = Aborted
		}
	}
	dst.Abort(code)
}

// copyData reports whether it has passed on all the data and the FIN.
func (r *relay) copyData(from int) (complete bool) {
	src, dst, d := r.streams[from], r.streams[1-from], &r.directions[from]
	for {
		limit, writeErr := dst.awaitWritable(src)
		if errors.Is(writeErr, errSourceFailed) {
			return false
		} else if writeErr != nil {
			limit = socket.MaxRead // The rest is read only to be dropped.
		}
		b, err := src.ReadBuffer(limit)
		if err != nil {
			return errors.Is(err, io.EOF) && dst.CloseWrite() == nil
		}
		d.owed.Add(int64(len(b.B)))
		n, writeErr := dst.Write(b.B)
		b.Release()
		d.written += int64(n)
		if writeErr != nil && errors.Is(dst.PeerErr(), finished) {
			r.creditAll(from)
		}
	}
}
