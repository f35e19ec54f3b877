package tunnel

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"

	"github.com/gobwas/ws"

	"github.com/warren-rde/warren/internal/socket"
)

// headroom is left free at the start of a batch, for a WebSocket header.
const headroom = ws.MaxHeaderSize

// A wire is the byte stream beneath yamux: a connection as it is, or the binary
// messages of a WebSocket on it.
type wire struct {
	conn    net.Conn
	socket  *socket.Conn
	framing *framing // nil without WebSocket
}

// framing is the state of a WebSocket. The boundaries of its messages and frames mean nothing to
// the tunnel.
type framing struct {
	side ws.State
	// pong is the answer to a ping, which some load balancers send. It goes out
	// with the next batch, so that reading never waits for writing.
	pong atomic.Pointer[[]byte]

	// Owned by the reader.
	source     io.Reader
	frame      ws.Header
	offset     int64
	fragmented bool
	scratch    [ws.MaxHeaderSize]byte

	// Owned by the writer.
	header [ws.MaxHeaderSize]byte
}

func newWire(conn net.Conn, f *framing) *wire {
	w := &wire{conn: conn, socket: socket.Unwrap(conn), framing: f}
	if w.socket == nil {
		w.socket = socket.Wrap(conn)
		w.conn = w.socket
	}
	w.socket.TuneForMultiplexing()
	return w
}

// overWebSocket starts a session on an upgraded connection. early holds the bytes that have been
// read from it already. Agents and users dial, so the client is the Acceptor.
func overWebSocket(kind string, conn net.Conn, early []byte, side ws.State) *Session {
	w := newWire(conn, &framing{side: side})
	w.framing.source = w.conn
	if len(early) > 0 {
		w.framing.source = io.MultiReader(bytes.NewReader(bytes.Clone(early)), w.conn)
	}
	if side.ClientSide() {
		return newYamux(kind, w, Acceptor, true)
	}
	return newYamux(kind, w, Opener, false)
}

func (w *wire) Read(p []byte) (int, error) {
	f := w.framing
	if f == nil {
		return w.conn.Read(p)
	}
	for f.offset == f.frame.Length {
		if err := f.nextFrame(); err != nil {
			return 0, err
		}
	}
	return f.readPayload(p)
}

func (f *framing) readPayload(p []byte) (int, error) {
	n, err := f.source.Read(p[:min(int64(len(p)), f.frame.Length-f.offset)])
	if f.frame.Masked {
		ws.Cipher(p[:n], f.frame.Mask, int(f.offset%4))
	}
	f.offset += int64(n)
	return n, err
}

// nextFrame reads a header, and the whole frame if it is not data.
func (f *framing) nextFrame() error {
	frame, err := ws.ReadHeaderBuffer(f.source, f.scratch[:])
	if err != nil {
		return err
	}
	f.frame, f.offset = frame, 0
	state := f.side
	if f.fragmented {
		state = state.Set(ws.StateFragmented)
	}
	if err := ws.CheckHeader(f.frame, state); err != nil {
		return fmt.Errorf("%w: %w", errProtocol, err)
	}

	switch f.frame.OpCode {
	case ws.OpBinary, ws.OpContinuation:
		f.fragmented = !f.frame.Fin
		return nil
	case ws.OpClose:
		return errors.New("the WebSocket was closed")
	case ws.OpPing, ws.OpPong:
		payload := make([]byte, f.frame.Length)
		for f.offset < f.frame.Length && err == nil {
			_, err = f.readPayload(payload[f.offset:])
		}
		if f.frame.OpCode == ws.OpPing && err == nil {
			f.pong.Store(&payload)
		}
		return err
	default:
		return fmt.Errorf("%w: a text message", errProtocol)
	}
}

// send writes a batch, which starts with headroom and is changed in place.
func (w *wire) send(batch []byte) error {
	f := w.framing
	if f == nil {
		return w.write(batch[headroom:])
	}
	if pong := f.pong.Swap(nil); pong != nil {
		if err := w.write(f.encodeFrame(ws.OpPong, append(make([]byte, headroom), *pong...))); err != nil {
			return err
		}
	}
	return w.write(f.encodeFrame(ws.OpBinary, batch))
}

// encodeFrame turns a payload with headroom into a frame.
func (f *framing) encodeFrame(op ws.OpCode, p []byte) []byte {
	h := ws.Header{Fin: true, OpCode: op, Length: int64(len(p) - headroom)}
	if f.side.ClientSide() {
		h.Masked, h.Mask = true, ws.NewMask()
		ws.Cipher(p[headroom:], h.Mask, 0)
	}
	clear(f.header[:])
	_ = ws.WriteHeaderBuffer(io.Discard, h, f.header[:]) // Only the writer could fail.
	size := ws.HeaderSize(h)
	p = p[headroom-size:]
	copy(p, f.header[:size])
	return p
}

func (w *wire) write(p []byte) error {
	if len(p) > socket.MaxRecord && w.conn != net.Conn(w.socket) {
		return w.socket.WriteCoalesced(w.conn, p)
	}
	_, err := w.conn.Write(p)
	return err
}
