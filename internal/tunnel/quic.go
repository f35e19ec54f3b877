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
	// No kernel resets a UDP flow when a gateway dies. To move on as fast as it would on TCP, an
	// agent therefore sends heartbeats often and gives up early. The gateway's acknowledgements
	// serve as the answer.
	quicTick         = 200 * time.Millisecond
	quicHeartbeat    = 5 // ticks
	quicSilenceLimit = (quicHeartbeat + 2) * quicTick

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
	session     *Session
	conn        *quic.Conn
	signals     backgroundSender[[]byte]
	smallWrites writeBatcher
	release     func() // closes the connection's UDP socket, if it has its own
	workers     sync.WaitGroup

	nextIncoming uint64 // guarded by session.mu

	// Owned by tick.
	ticks    int
	received uint64
}

// newQUIC starts a session once the agent has been admitted on the stream signals. That stream is
// read through reader, which may have buffered some of it.
func newQUIC(conn *quic.Conn, role Role, signals *quic.Stream, reader *bufio.Reader, release func()) *Session {
	s := newSession(QUIC, role, conn.LocalAddr(), conn.RemoteAddr())
	t := &quicTransport{session: s, conn: conn, release: release}
	t.signals.send = func(batch []byte) {
		if _, err := signals.Write(batch); err != nil {
			s.fail(err)
		}
	}
	s.transport = t
	signals.SetPriority(0, false)

	// Stream IDs go up in fours: the client's from 0, the server's from 1.
	tick := quicTick
	t.nextIncoming = 1
	if role == Opener {
		tick, t.nextIncoming = yamuxTick, uint64(signals.StreamID())+4
	}
	t.workers.Go(func() { s.fail(t.receiveSignals(reader)) })
	s.startLivenessCheck(tick)
	return s
}

func (t *quicTransport) open(ctx context.Context) (*Stream, error) {
	raw, err := t.conn.OpenStreamSync(ctx)
	if err != nil {
		return nil, err
	}
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	stream, err := t.session.addLocked(uint64(raw.StreamID()), false)
	if err != nil {
		return nil, err
	}
	stream.inner, stream.acknowledged = quicStream{raw, t}, true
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
	stream, err := t.lookupLocked(id)
	if err != nil {
		return nil, err
	}
	t.nextIncoming = id + 4
	stream.inner = quicStream{raw, t}
	return stream, nil
}

// lookupLocked returns a stream, or nil if it has ended. A signal can overtake the start of its
// stream, which is then registered early.
func (t *quicTransport) lookupLocked(id uint64) (*Stream, error) {
	if stream := t.session.streams[id]; stream != nil || id < t.nextIncoming || id%4 != t.nextIncoming%4 {
		return stream, nil
	}
	return t.session.addLocked(id, true)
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
	stream, err := t.lookupLocked(id)
	switch {
	case stream == nil:
	case kind == signalCredit:
		stream.handleCreditLocked(int(min(value, poolSize)))
	default:
		stream.handleCloseLocked(Code(value))
	}
	return err
}

func (t *quicTransport) sendCredit(id uint64, n int) { t.signal(signalCredit, id, uint32(n)) }

func (t *quicTransport) signal(kind byte, id uint64, value uint32) {
	t.signals.update(func(pending []byte) []byte {
		if len(pending) > maxBatch {
			go t.session.fail(fmt.Errorf("%w: it does not read", errProtocol))
			return pending
		}
		pending = binary.BigEndian.AppendUint64(append(pending, kind), id)
		return binary.BigEndian.AppendUint32(pending, value)
	})
}

func (t *quicTransport) tick() (heard bool, silenceLimit time.Duration) {
	stats := t.conn.ConnectionStats()
	heard, t.received = stats.PacketsReceived != t.received, stats.PacketsReceived
	if t.session.role == Opener {
		return heard, yamuxSilenceLimit
	}
	t.ticks++
	if t.ticks%quicHeartbeat == 0 {
		// A restarted gateway answers with a stateless reset, but only to a packet
		// that is larger than that answer.
		for range 3 {
			t.signal(signalPadding, 0, 0)
		}
	}
	return heard, quicSilenceLimit + 4*stats.SmoothedRTT
}

func (t *quicTransport) close() {
	_ = t.conn.CloseWithError(0, "") // It always succeeds.
	t.workers.Wait()
	t.release()
}

type quicStream struct {
	*quic.Stream
	transport *quicTransport
}

func (p quicStream) Read(b []byte) (int, error) {
	n, err := p.Stream.Read(b)
	return n, fromQUIC(err)
}

func (p quicStream) awaitData() (int, error) {
	_, err := p.Peek(make([]byte, 1))
	if err != nil {
		// quic-go frees a stream only once Read has seen its end.
		_, err = p.Read(make([]byte, 1))
	}
	return quicChunk / 2, err
}

// watchReadable needs a goroutine, because quic-go cannot be asked for data without waiting.
func (p quicStream) watchReadable() func() bool {
	var readable atomic.Bool
	go func() {
		_, _ = p.Peek(make([]byte, 1)) // Read gets the same error.
		readable.Store(true)
	}()
	return readable.Load
}

func (p quicStream) Write(b []byte) (int, error) {
	if len(b) <= maxBatchedWrite && p.transport.smallWrites.tryWrite(p.Stream, b) {
		return len(b), nil
	}
	n, err := p.Stream.Write(b)
	return n, fromQUIC(err)
}

func (quicStream) maxWrite() int { return quicChunk }

func (p quicStream) closeWrite() error { return p.Close() }

func (p quicStream) close(code Code) {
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
