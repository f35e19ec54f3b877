package tunnel

import (
	"errors"
	"io"
	"net"
	"os"

	"github.com/warren-rde/warren/internal/socket"
)

// Read implements io.Reader. It returns io.EOF only after a clean end, and waits while the
// connection is detached.
func (r *Resumable) Read(p []byte) (int, error) {
	for {
		path, err := r.awaitReadable()
		if err != nil {
			return 0, err
		}
		n, err := path.Read(p)
		if n > 0 || err == nil {
			if r.take(path, n) {
				return n, nil // Any error comes again.
			}
		} else if err := r.readFailed(path, err); err != nil {
			return 0, err
		}
	}
}

// ReadBuffer is Read into a buffer that the caller releases.
func (r *Resumable) ReadBuffer(limit int) (*socket.Buffer, error) {
	for {
		path, err := r.awaitReadable()
		if err != nil {
			return nil, err
		}
		b, err := path.ReadBuffer(limit)
		if err == nil {
			if r.take(path, len(b.B)) {
				return b, nil
			}
			b.Release()
		} else if err := r.readFailed(path, err); err != nil {
			return nil, err
		}
	}
}

// awaitReadable returns the path to read from.
func (r *Resumable) awaitReadable() (*Stream, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.await(func() bool { return r.closed || r.readEOF || r.ended || r.path != nil && !r.skipping }, &r.readDeadline, nil)
	switch {
	case r.closed:
		return nil, net.ErrClosed
	case r.readEOF:
		return nil, io.EOF
	case r.ended:
		return nil, r.peerErr
	}
	return r.path, err
}

// take counts n bytes that have been read from path. It reports false if they must be dropped,
// because the path has been replaced and they will come again.
func (r *Resumable) take(path *Stream, n int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.path == path {
		r.received += int64(n)
	}
	return r.path == path
}

// readFailed returns what an error of path means to the reader, or nil if it should read again.
func (r *Resumable) readFailed(path *Stream, err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	code, isCode := errors.AsType[Code](err)
	switch {
	case r.path != path || r.closed:
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return err
	case errors.Is(err, io.EOF) && !r.skipping:
		r.readEOF = true
		return io.EOF
	case isCode && code != finished && code != UpstreamLost:
		r.setPeerErr(code)
		return code
	}
	// On QUIC a Close can overtake the data before it, so even a path that has finished can be lost.
	r.detach()
	return nil
}

// WatchReadable implements Conn. A change of path counts too.
func (r *Resumable) WatchReadable() (readable func() bool) {
	watched := r.readPath()
	if watched == nil {
		return func() bool { return true }
	}
	onPath := watched.WatchReadable()
	return func() bool { return onPath() || r.readPath() != watched }
}

// readPath returns the path if it can be read from now, and otherwise nil.
func (r *Resumable) readPath() *Stream {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.skipping || r.closed || r.readEOF {
		return nil
	}
	return r.path
}

func (r *Resumable) park(pump *splicer) bool {
	path := r.readPath()
	return path != nil && path.park(pump)
}
