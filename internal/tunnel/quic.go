package tunnel

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"
)

const (
	// No kernel resets a UDP flow when a gateway dies, so an agent has to ask
	// often, and to lose patience early, to move on as fast as it would on TCP.
	// The gateway's acknowledgements are its answer.
	quicTick      = 200 * time.Millisecond
	quicHeartbeat = 5 // ticks
	quicPatience  = (quicHeartbeat + 2) * quicTick

	quicChunk = 64 << 10
)

// A signal on QUIC is a kind, a stream ID and a value, in 1, 8 and 4 bytes.
const (
	signalSize = 13

	signalPadding = 0
	signalCredit  = 1
	signalClose   = 2
)

// quicTransport uses QUIC's own streams, and one of them for the signals. QUIC
// has flow control too, but stalled streams can use up its connection window
// and so block all others; credit keeps them from getting that far.
type quicTransport struct {
	session *Session
	conn    *quic.Conn
	signals *quic.Stream
	release func() // frees what the connection ran on
	workers sync.WaitGroup

	nextIncoming uint64 // guarded by session.mu

	// Owned by pulse.
	ticks    int
	received uint64

	mu      sync.Mutex
	pending []byte
	sending bool
	volley  *volley // that is being gathered
}

// newQUIC starts a session once the agent has been admitted on signals, of
// which reader may hold more.
func newQUIC(conn *quic.Conn, role Role, signals *quic.Stream, reader *bufio.Reader, release func()) *Session {
	s := newSession(QUIC, role, conn.LocalAddr(), conn.RemoteAddr())
	t := &quicTransport{session: s, conn: conn, signals: signals, release: release}
	s.transport = t
	signals.SetPriority(0, false)

	// Stream IDs go up in fours: the client's from 0, the server's from 1.
	tick := quicTick
	t.nextIncoming = 1
	if role == Opener {
		tick, t.nextIncoming = yamuxTick, uint64(signals.StreamID())+4
	}
	t.workers.Go(func() { s.fail(t.receiveSignals(reader)) })
	s.watch(tick)
	return s
}

func (t *quicTransport) open(ctx context.Context) (*Stream, error) {
	raw, err := t.conn.OpenStreamSync(ctx)
	if err != nil {
		return nil, err
	}
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	stream, err := t.session.add(uint64(raw.StreamID()), false)
	if err != nil {
		return nil, err
	}
	stream.pipe, stream.acknowledged = quicPipe{raw, t}, true
	return stream, nil
}

func (t *quicTransport) accept() (*Stream, error) {
	raw, err := t.conn.AcceptStream(context.Background())
	if err != nil {
		return nil, err
	}
	id := uint64(raw.StreamID())
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	stream, err := t.lookup(id)
	if err != nil {
		return nil, err
	}
	t.nextIncoming = id + 4
	stream.pipe = quicPipe{raw, t}
	return stream, nil
}

// lookup returns a stream, or nil if it has ended. A signal can overtake the
// start of its stream, which is then registered early. The caller holds
// session.mu.
func (t *quicTransport) lookup(id uint64) (*Stream, error) {
	if stream := t.session.streams[id]; stream != nil || id < t.nextIncoming || id%4 != t.nextIncoming%4 {
		return stream, nil
	}
	return t.session.add(id, true)
}

func (t *quicTransport) receiveSignals(r *bufio.Reader) error {
	var signal [signalSize]byte
	for {
		if _, err := io.ReadFull(r, signal[:]); err != nil {
			return err
		}
		if err := t.handle(signal[0], binary.BigEndian.Uint64(signal[1:]), binary.BigEndian.Uint32(signal[9:])); err != nil {
			return err
		}
	}
}

func (t *quicTransport) handle(kind byte, id uint64, value uint32) error {
	if kind != signalCredit && kind != signalClose {
		return nil
	}
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	stream, err := t.lookup(id)
	switch {
	case stream == nil:
	case kind == signalCredit:
		stream.credited(int(min(value, poolSize)))
	default:
		stream.closedByPeer(Code(value))
	}
	return err
}

func (t *quicTransport) credit(id uint64, n int) { t.signal(signalCredit, id, uint32(n)) }

func (t *quicTransport) signal(kind byte, id uint64, value uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.pending) > maxBatch {
		go t.session.fail(fmt.Errorf("%w: it does not read", errProtocol))
		return
	}
	t.pending = append(t.pending, kind)
	t.pending = binary.BigEndian.AppendUint64(t.pending, id)
	t.pending = binary.BigEndian.AppendUint32(t.pending, value)
	if !t.sending {
		t.sending = true
		go t.flush()
	}
}

func (t *quicTransport) flush() {
	for {
		t.mu.Lock()
		batch := t.pending
		t.pending, t.sending = nil, batch != nil
		t.mu.Unlock()
		if batch == nil {
			return
		}
		if _, err := t.signals.Write(batch); err != nil {
			t.session.fail(err)
		}
	}
}

func (t *quicTransport) pulse() (heard bool, patience time.Duration) {
	stats := t.conn.ConnectionStats()
	heard, t.received = stats.PacketsReceived != t.received, stats.PacketsReceived
	if t.session.role == Opener {
		return heard, yamuxPatience
	}
	if t.ticks++; t.ticks%quicHeartbeat == 0 {
		// A restarted gateway answers with a stateless reset, but only to a packet
		// that is larger than that answer.
		for range 3 {
			t.signal(signalPadding, 0, 0)
		}
	}
	return heard, quicPatience + 4*stats.SmoothedRTT
}

func (t *quicTransport) close() {
	_ = t.conn.CloseWithError(0, "") // It always succeeds.
	t.workers.Wait()
	t.release()
}

type quicPipe struct {
	*quic.Stream
	transport *quicTransport
}

func (p quicPipe) Read(b []byte) (int, error) {
	n, err := p.Stream.Read(b)
	return n, fromQUIC(err)
}

func (p quicPipe) wait() (int, error) {
	_, err := p.Peek(make([]byte, 1))
	if err != nil {
		// quic-go frees a stream only once Read has seen its end.
		_, err = p.Read(make([]byte, 1))
	}
	return quicChunk / 2, err
}

// watch takes a goroutine, as quic-go cannot be asked for data without waiting.
func (p quicPipe) watch() func() bool {
	var stirred atomic.Bool
	go func() {
		_, _ = p.Peek(make([]byte, 1)) // Read gets the same error.
		stirred.Store(true)
	}()
	return stirred.Load
}

func (p quicPipe) Write(b []byte) (int, error) {
	if len(b) <= maxVolleyWrite && p.transport.joinVolley(p.Stream, b) {
		return len(b), nil
	}
	n, err := p.Stream.Write(b)
	return n, fromQUIC(err)
}

func (quicPipe) chunk() int { return quicChunk }

func (p quicPipe) closeWrite() error { return p.Close() }

func (p quicPipe) close(code Code) {
	p.CancelRead(quic.StreamErrorCode(code))
	if code != finished {
		p.SetReliableBoundary()
		p.CancelWrite(quic.StreamErrorCode(code))
	}
	p.transport.signal(signalClose, uint64(p.StreamID()), uint32(code))
}

func fromQUIC(err error) error {
	if reset, ok := errors.AsType[*quic.StreamError](err); ok && reset.Remote {
		return Code(reset.ErrorCode)
	}
	return err
}
