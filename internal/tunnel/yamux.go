package tunnel

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/warren-rde/warren/internal/socket"
)

const (
	// A heartbeat follows a tick in which nothing was sent, so a healthy
	// connection is never quiet for more than two.
	yamuxTick         = 2 * time.Second
	yamuxSilenceLimit = 3 * yamuxTick

	backlog = 1024

	// yamux only ever grows a stream's buffer. One that has held more than
	// trimAbove is given back trimDelay later.
	trimAbove = 2 << 10
	trimDelay = time.Second
)

// yamuxTransport runs yamux between a frameReader and a frameWriter, which add the
// signals to its frames and take them out again.
type yamuxTransport struct {
	session *Session
	mux     *yamux.Session
	in      frameReader
	out     *frameWriter
	// opening has an entry for each stream that the other end has yet to accept.
	// yamux has the same limit, but its wait cannot be cancelled.
	opening chan struct{}
	started sync.WaitGroup // done once mux is set
	flusher sync.WaitGroup
}

// NewMeshSession starts a session on a connection between two gateways. The Opener is
// the one that dialled. A socket.Conn must lie beneath conn.
//
// Streams whose names start with the same word share a budget, so that one
// workload's stalled readers slow no other. The two ends trust each other to
// keep to that.
func NewMeshSession(conn net.Conn, role Role) *Session {
	return newYamux(kindMesh, newWire(conn, nil), role, role == Opener)
}

func newYamux(kind string, w *wire, role Role, client bool) *Session {
	s := newSession(kind, role, w.conn.LocalAddr(), w.conn.RemoteAddr())
	if kind == kindConnect {
		s.in.pool, s.out.pool = connectPool, connectPool
	}
	t := &yamuxTransport{session: s, out: newFrameWriter(w, s.done), opening: make(chan struct{}, backlog)}
	t.in = frameReader{session: s, wire: w, client: client, opening: t.opening}
	s.transport = t

	config := &yamux.Config{
		AcceptBacklog: backlog,
		// Credit is what limits a stream. yamux's own window, which it renews when half is used,
		// only has to be large enough never to matter.
		MaxStreamWindowSize: 4 * maxBorrowed,
		// yamux's time-outs mistake a slow link for a dead one. They are not needed: the
		// frameWriter never blocks yamux, and the session has its own liveness check.
		KeepAliveInterval:      time.Hour,
		ConnectionWriteTimeout: time.Hour,
		LogOutput:              io.Discard,
	}
	start := yamux.Server
	if client {
		start = yamux.Client
	}
	t.started.Add(1)
	defer t.started.Done()
	t.mux, _ = start(muxConn{t}, config) // Only a bad config is an error.
	t.flusher.Go(func() { s.fail(t.out.run()) })
	s.startLivenessCheck(yamuxTick)
	return s
}

// A muxConn is the connection that yamux reads and writes.
type muxConn struct{ *yamuxTransport }

func (c muxConn) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	if err != nil {
		c.session.fail(err)
	}
	return n, err
}

func (c muxConn) Write(p []byte) (int, error) {
	// A stream must be known before the other end can answer its first frame.
	if h, ok := c.out.headerOf(p); ok && h.flags()&flagSYN != 0 {
		c.session.mu.Lock()
		_, err := c.session.addLocked(h.stream(), false)
		c.session.mu.Unlock()
		if err != nil {
			return 0, err
		}
	}
	c.out.write(p)
	return len(p), nil
}

func (c muxConn) Close() error {
	c.session.fail(errProtocol) // Any other cause has been recorded by now.
	return c.in.wire.socket.Close()
}

func (t *yamuxTransport) open(ctx context.Context) (*Stream, error) {
	select {
	case t.opening <- struct{}{}:
	default:
		if err := t.awaitOpening(ctx); err != nil {
			return nil, err
		}
	}
	return t.attach(t.mux.OpenStream())
}

func (t *yamuxTransport) awaitOpening(ctx context.Context) error {
	for {
		select {
		case t.opening <- struct{}{}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
			if err := t.session.waitErr(); err != nil {
				return err
			}
		}
	}
}

func (t *yamuxTransport) accept() (*Stream, error) {
	return t.attach(t.mux.AcceptStream())
}

func (t *yamuxTransport) attach(raw *yamux.Stream, err error) (*Stream, error) {
	if err != nil {
		t.session.fail(err)
		return nil, t.session.Err()
	}
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	stream := t.session.streams[uint64(raw.StreamID())]
	p := yamuxStreamLocked(stream)
	p.raw = raw
	return stream, nil
}

func (t *yamuxTransport) sendCredit(id uint64, n int) {
	t.out.signal(newHeader(typeWindowUpdate, flagCredit, id, uint32(n)))
}

func (t *yamuxTransport) tick() (heard bool, silenceLimit time.Duration) {
	t.out.heartbeat()
	return t.in.heard.Swap(false), yamuxSilenceLimit
}

func (t *yamuxTransport) close() {
	t.started.Wait()
	t.mux.Close()
	t.flusher.Wait()
}

// yamuxStreamLocked returns the transport's part of s. It creates that if needed, because frames
// can arrive before yamux has handed over its stream.
func yamuxStreamLocked(s *Stream) *yamuxStream {
	if s.inner == nil {
		s.inner = &yamuxStream{stream: s, out: s.session.transport.(*yamuxTransport).out}
	}
	return s.inner.(*yamuxStream)
}

type yamuxStream struct {
	stream *Stream
	out    *frameWriter
	raw    *yamux.Stream

	unread   atomic.Int64 // bytes in spilled or raw, or on their way there
	gotEOF   atomic.Bool  // raw also reports io.EOF for an abort or a lost tunnel
	sentEOF  atomic.Bool
	sentName bool // owned by the writer
	closed   bool // guarded by out.mu

	// Guarded by session.mu.
	gotACK   bool
	trimming bool

	readMu  sync.Mutex
	spilled net.Buffers // moved out of raw by trim
}

var errStreamCut = errors.New("the stream was cut")

func (p *yamuxStream) Read(b []byte) (int, error) {
	p.readMu.Lock()
	defer p.readMu.Unlock()
	if len(p.spilled) > 0 {
		n, _ := p.spilled.Read(b)
		p.unread.Add(int64(-n))
		return n, nil
	}
	n, err := p.raw.Read(b)
	p.unread.Add(int64(-n))
	switch {
	case errors.Is(err, io.EOF) && !p.gotEOF.Load():
		err = errStreamCut
	case errors.Is(err, yamux.ErrTimeout):
		err = os.ErrDeadlineExceeded
	}
	return n, err
}

func (p *yamuxStream) awaitData() (int, error) {
	if p.unread.Load() == 0 {
		// yamux blocks even an empty read until there is data.
		if _, err := p.Read(nil); err != nil {
			return 0, err
		}
	}
	return max(int(p.unread.Load()), trimAbove), nil
}

func (p *yamuxStream) watchReadable() func() bool {
	return func() bool { return p.unread.Load() > 0 || p.gotEOF.Load() }
}

// expectDataLocked notes a data frame of n bytes.
func (p *yamuxStream) expectDataLocked(n int) {
	if p.unread.Add(int64(n)) > trimAbove && !p.trimming {
		p.trimming = true
		time.AfterFunc(trimDelay, p.trim)
	}
}

// trim frees yamux's buffer. What is unread moves into small pieces, or else a
// stalled stream would keep an array as large as its largest backlog ever.
func (p *yamuxStream) trim() {
	p.stream.session.mu.Lock()
	raw, closed := p.raw, p.stream.closed
	p.trimming = false
	p.stream.session.mu.Unlock()
	if raw == nil || closed {
		return
	}
	// If the lock is taken, a reader is emptying the buffer or waiting on it.
	if p.readMu.TryLock() {
		defer p.readMu.Unlock()
		left := p.unread.Load()
		for _, piece := range p.spilled {
			left -= int64(len(piece))
		}
		for left > 0 {
			piece := make([]byte, min(left, minWindow))
			n, err := raw.Read(piece)
			if err != nil {
				break
			}
			p.spilled = append(p.spilled, piece[:n])
			left -= int64(n)
		}
	}
	raw.Shrink()
}

func (p *yamuxStream) Write(b []byte) (int, error) {
	if !p.stream.incoming && !p.sentName {
		// Open must not wait for a link that may be dead.
		p.sentName = true
		return p.raw.Write(b)
	}
	if !p.out.reserve(len(b), &p.closed) {
		return 0, errStreamCut
	}
	defer p.out.release(len(b))
	return p.raw.Write(b)
}

func (p *yamuxStream) maxWrite() int { return min(int(p.out.quantum.Load()), socket.MaxRead) }

func (p *yamuxStream) closeWrite() error {
	err := p.raw.Close()
	p.sentEOF.Store(true)
	return err
}

func (p *yamuxStream) close(code Code) {
	p.out.cancel(&p.closed)
	p.out.signal(newHeader(typeWindowUpdate, flagRST, p.stream.id, uint32(code)))
	_ = p.raw.SetDeadline(time.Unix(1, 0))
	if !p.sentEOF.Load() {
		// yamux forgets a stream only after both ends' FIN. The other end
		// ignores this one, since it follows the RST.
		go p.raw.Close()
	}
}

func (p *yamuxStream) SetReadDeadline(t time.Time) error { return p.raw.SetReadDeadline(t) }
