package tunnel

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/coder/websocket"
	"github.com/gobwas/ws"

	"github.com/warren-rde/warren/test/must"
)

// decoded is what a reader made of a WebSocket before it ended or broke a rule.
type decoded struct {
	data []byte
	// ping is the payload of the last ping, or nil if there was none.
	ping []byte
}

// decodeWire reads a client's frames as a gateway does, at most size bytes at a time.
func decodeWire(sent []byte, size int) (d decoded) {
	w := &wire{framing: &framing{side: ws.StateServerSide, source: bytes.NewReader(sent)}}
	for buffer, n, err := make([]byte, size), 0, error(nil); err == nil; {
		n, err = w.Read(buffer)
		d.data = append(d.data, buffer[:n]...)
	}
	if pong := w.framing.pong.Load(); pong != nil {
		d.ping = *pong
	}
	return d
}

// replay is an HTTP response whose hijacked connection reads from source and
// discards what is written.
type replay struct {
	http.ResponseWriter
	source io.Reader
}

func (r replay) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn := replayConn{source: r.source}
	return conn, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)), nil
}

type replayConn struct {
	net.Conn
	source io.Reader
}

func (c replayConn) Read(p []byte) (int, error) { return c.source.Read(p) }
func (replayConn) Write(p []byte) (int, error)  { return len(p), nil }
func (replayConn) Close() error                 { return nil }

// decodeReference reads a client's frames with coder/websocket, which shares no
// code with wire. Like the tunnel, it stops at a text message.
func decodeReference(t *testing.T, sent []byte) (d decoded) {
	request := &http.Request{Method: http.MethodGet, ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {"websocket"},
		"Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="},
	}}
	// The library would take io.EOF within a message for the end of that message.
	source := io.MultiReader(bytes.NewReader(sent), iotest.ErrReader(errors.New("no more input")))
	conn := must.Get(websocket.Accept(replay{httptest.NewRecorder(), source}, request, &websocket.AcceptOptions{
		OnPingReceived: func(_ context.Context, payload []byte) bool {
			d.ping = append([]byte{}, payload...)
			return false
		},
	}))(t)
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(-1)
	for {
		kind, message, err := conn.Reader(context.Background())
		if err != nil || kind != websocket.MessageBinary {
			return d
		}
		// The library leaves a read masked if the input ends within it, so each is of one byte.
		data, err := io.ReadAll(iotest.OneByteReader(message))
		d.data = append(d.data, data...)
		if err != nil {
			return d
		}
	}
}

// Whatever a client sends, the gateway finds the same data and the same ping in
// it as an independent decoder does, and stops at the same place.
func FuzzWebSocket(f *testing.F) {
	masked := func(op ws.OpCode, fin bool, payload string) []byte {
		return ws.MustCompileFrame(ws.MaskFrameWith(ws.NewFrame(op, fin, []byte(payload)), [4]byte{1, 2, 3, 4}))
	}
	data, long := masked(ws.OpBinary, true, "data"), string(make([]byte, 126))
	for _, seed := range [][]byte{
		data,
		data[:len(data)-1],
		masked(ws.OpBinary, true, ""),
		masked(ws.OpBinary, true, long),
		masked(ws.OpPing, true, "ping"),
		masked(ws.OpPing, true, "ping")[:8],
		masked(ws.OpPing, true, long),
		masked(ws.OpPing, false, ""),
		masked(ws.OpPong, true, "pong"),
		masked(ws.OpText, true, "text"),
		masked(ws.OpClose, true, ""),
		masked(ws.OpContinuation, true, "of nothing"),
		masked(3, true, "reserved"),
		slices.Concat(masked(ws.OpBinary, false, "one "), masked(ws.OpPing, true, ""), masked(ws.OpContinuation, true, "two")),
		slices.Concat(masked(ws.OpBinary, false, "unfinished"), data),
		slices.Concat([]byte{data[0] | 0x40}, data[1:]),
		ws.MustCompileFrame(ws.NewBinaryFrame([]byte("unmasked"))),
		{0x82, 0xff, 0, 0, 0, 0, 0, 0, 0, 1, 1, 2, 3, 4, 'x'},
		{0x82, 0xff, 0x80, 0, 0, 0, 0, 0, 0, 1, 1, 2, 3, 4, 'x'},
		{0x89, 0xff, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0},
	} {
		f.Add(seed, uint8(2))
	}
	f.Fuzz(func(t *testing.T, sent []byte, readSize uint8) {
		// A further frame shows whether a decoder has accepted the last one.
		for _, sent := range [][]byte{sent, slices.Concat(sent, data)} {
			got, want := decodeWire(sent, int(readSize)+1), decodeReference(t, sent)
			if !bytes.Equal(got.data, want.data) {
				t.Errorf("%x: read %x, want %x", sent, got.data, want.data)
			}
			if !bytes.Equal(got.ping, want.ping) || (got.ping == nil) != (want.ping == nil) {
				t.Errorf("%x: the ping to answer is %#v, want %#v", sent, got.ping, want.ping)
			}
		}
	})
}

// yamux takes io.EOF within a frame's body for the end of that body, and reads on.
func TestReadingOnAfterTheEnd(t *testing.T) {
	sent := ws.MustCompileFrame(ws.MaskFrame(ws.NewBinaryFrame([]byte("data"))))
	w := &wire{framing: &framing{side: ws.StateServerSide, source: bytes.NewReader(sent)}}
	must.Get(io.ReadAll(w))(t)
	if n, err := w.Read(make([]byte, 8)); n > 0 || !errors.Is(err, io.EOF) {
		t.Errorf("got %d bytes and %v", n, err)
	}
}
