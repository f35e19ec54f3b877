package tunnel

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gobwas/ws"

	"github.com/warren-rde/warren/test/must"
)

// withFakeAgent returns a gateway's end of a tunnel with one open stream, and the bare
// connection on which a test plays the agent.
func withFakeAgent(t *testing.T) (*Session, *Stream, net.Conn) {
	near, far := net.Pipe()
	s := newYamux("test", newWire(near, nil), Opener, false)
	t.Cleanup(s.Close)
	go func() { _, _ = io.Copy(io.Discard, far) }()
	return s, must.Value(s.Open(context.Background(), "service")), far
}

func frame(kind byte, flags uint16, stream uint64, length int) []byte {
	h := newHeader(kind, flags, stream, uint32(length))
	return h[:]
}

func TestProtocolViolationEndsTheSession(t *testing.T) {
	const open = 2 // The ID of the gateway's first stream.
	for name, sent := range map[string][]byte{
		"unknown version":          append([]byte{9}, frame(typePing, 0, 0, 0)[1:]...),
		"unknown type":             frame(7, 0, 0, 0),
		"huge frame":               frame(typeData, 0, open, 1<<31),
		"data with an end":         frame(typeData, flagFIN, open, 1),
		"second stream":            slices.Concat(frame(typeWindowUpdate, flagSYN, 1, 0), frame(typeWindowUpdate, flagSYN, 3, 0)),
		"stream of the wrong side": frame(typeWindowUpdate, flagSYN, 4, 0),
		"two ends":                 bytes.Repeat(frame(typeWindowUpdate, flagFIN, open, 0), 2),
	} {
		t.Run(name, func(t *testing.T) {
			s, _, agent := withFakeAgent(t)
			go func() { _, _ = agent.Write(sent) }()
			<-s.Done()
			if !errors.Is(s.Err(), errProtocol) {
				t.Errorf("ended with %v", s.Err())
			}
		})
	}
}

func TestIgnoringCreditEndsTheSessionWithinTheBound(t *testing.T) {
	const streams, piece = 64, 64 << 10
	s, _, agent := withFakeAgent(t)
	for range streams - 1 {
		must.Value(s.Open(t.Context(), "service"))
	}
	sent := 0
	for i := 0; ; i++ {
		if _, err := agent.Write(append(frame(typeData, 0, uint64(2+2*(i%streams)), piece), make([]byte, piece)...)); err != nil {
			break
		}
		sent += piece
	}
	if bound := streams*minWindow + poolSize; sent < bound-piece || sent > bound+2*piece || !errors.Is(s.Err(), errProtocol) {
		t.Errorf("took %d bytes, with a bound of %d, and ended with %v", sent, bound, s.Err())
	}
}

// quietTransport stands in for yamux, whose shared timers cannot enter a bubble.
type quietTransport struct {
	transport
	heard atomic.Bool
}

func (q *quietTransport) tick() (bool, time.Duration) { return q.heard.Swap(false), yamuxSilenceLimit }

func (*quietTransport) close() {}

func TestSilenceIsNoticedAndThenFatal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, quiet := newSession("test", Opener, nil, nil), new(quietTransport)
		s.transport = quiet
		s.startLivenessCheck(yamuxTick)
		changes := make(chan bool, 1)
		s.OnSilence(func(silent bool) { changes <- silent })
		began := time.Now()
		if silent := <-changes; !silent || time.Since(began) != yamuxSilenceLimit {
			t.Errorf("silent=%v after %v", silent, time.Since(began))
		}
		quiet.heard.Store(true)
		if <-changes {
			t.Error("a sign of life did not end the silence")
		}
		began = time.Now()
		<-s.Done()
		if !errors.Is(s.Err(), errSilent) || time.Since(began) != deadTimeout {
			t.Errorf("ended with %v after %v", s.Err(), time.Since(began))
		}
	})
}

func TestHeartbeatFollowsEveryQuietTick(t *testing.T) {
	o := newFrameWriter(nil, nil)
	for range 10 {
		o.heartbeat()
	}
	if got, want := o.batch.B[headroom:], bytes.Repeat(frame(typePing, flagACK, 0, 0), 5); !bytes.Equal(got, want) {
		t.Errorf("ten ticks sent %x", got)
	}
}

func TestKeystrokesPassQueuedBulkData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newFrameWriter(nil, nil)
		bulk := int(o.quantum.Load())
		admitted := make(chan int, 3)
		for i := range 3 {
			go func() { o.reserve(bulk, new(bool)); admitted <- i }()
			synctest.Wait()
		}
		o.reserve(1, new(bool)) // Blocking here would be a deadlock, and fail the test.
		for i := range 3 {
			synctest.Wait()
			if len(admitted) != 1 || <-admitted != i {
				t.Fatalf("writer %d did not have its turn alone", i)
			}
			o.release(bulk)
		}
	})
}

func TestBudgetLeavesRoomAfterAHundredStalledStreams(t *testing.T) {
	var b budget
	for i := range MaxStreams {
		room := b.available(0)
		if room < minWindow || i == 0 && room != minWindow+maxBorrowed || i == 100 && room < 100<<10 {
			t.Fatalf("stream %d may send %d bytes", i, room)
		}
		b.add(new(int), room)
	}
	if b.borrowed > poolSize {
		t.Errorf("%d bytes are borrowed", b.borrowed)
	}
}

func TestWebSocketPingsAreAnsweredBetweenData(t *testing.T) {
	var in, out bytes.Buffer
	for _, f := range []ws.Frame{
		ws.NewFrame(ws.OpBinary, false, []byte("one ")),
		ws.NewPingFrame([]byte("there?")),
		ws.NewFrame(ws.OpContinuation, true, []byte("two")),
		ws.NewCloseFrame(nil),
	} {
		_ = ws.WriteFrame(&in, ws.MaskFrame(f))
	}
	near, far := net.Pipe()
	w := newWire(near, &framing{side: ws.StateServerSide, source: &in})
	if got, err := io.ReadAll(w); string(got) != "one two" || err == nil {
		t.Errorf("read %q, %v", got, err)
	}
	go func() {
		_ = w.send(append(make([]byte, headroom), "data"...))
		near.Close()
	}()
	must.Value(io.Copy(&out, far))
	if want := slices.Concat(ws.MustCompileFrame(ws.NewPongFrame([]byte("there?"))), ws.MustCompileFrame(ws.NewBinaryFrame([]byte("data")))); !bytes.Equal(out.Bytes(), want) {
		t.Errorf("sent %q", out.Bytes())
	}
}

// Whatever an agent sends, the gateway neither crashes nor hangs, and can still
// end the stream and the session.
func FuzzFrames(f *testing.F) {
	f.Add(slices.Concat(frame(typeData, flagACK, 2, 2), []byte("hi"), frame(typeWindowUpdate, flagFIN, 2, 0)))
	f.Add(slices.Concat(frame(typeWindowUpdate, flagCredit, 2, 1<<30), frame(typeWindowUpdate, flagRST, 2, 3)))
	f.Add(slices.Concat(frame(typeWindowUpdate, flagSYN, 1, 0), frame(typeWindowUpdate, flagRST, 1, 0), frame(typePing, flagSYN, 0, 1)))
	f.Fuzz(func(t *testing.T, sent []byte) {
		s, stream, agent := withFakeAgent(t)
		_, _ = agent.Write(sent)
		agent.Close()
		if got, _ := io.ReadAll(stream); len(got) > len(sent) {
			t.Errorf("read %d bytes of %d", len(got), len(sent))
		}
		stream.Close()
		s.Close()
		if s.in.borrowed < 0 || s.out.borrowed < 0 {
			t.Errorf("budgets: %+v, %+v", s.in, s.out)
		}
	})
}

func FuzzMessage(f *testing.F) {
	f.Add(`{"id":"a","host":"\u001b[31m\nb","services":{"ssh":"up"}}` + "\n")
	f.Add(strings.Repeat(" ", maxMessage) + "{}\n")
	f.Fuzz(func(t *testing.T, sent string) {
		var state AgentState
		err := readMessage(bufio.NewReaderSize(strings.NewReader(sent), 16), &state)
		if err == nil && strings.Index(sent, "\n") >= maxMessage {
			t.Error("an overlong message was taken")
		}
		if host := Printable(state.Host, 20); len(host) > 20 || strings.ContainsAny(host, "\x1b\r\n") {
			t.Errorf("Printable gave %q", host)
		}
	})
}

func TestOpenGivesUpOnAnAgentThatAcceptsNothing(t *testing.T) {
	s, _, _ := withFakeAgent(t)
	for range backlog - 1 {
		must.Value(s.Open(t.Context(), "service"))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := s.Open(ctx, "service"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with a deadline: %v", err)
	}
	time.AfterFunc(10*time.Millisecond, s.CloseWhenIdle)
	if _, err := s.Open(t.Context(), "service"); !errors.Is(err, ErrClosed) {
		t.Errorf("on a session that is retired meanwhile: %v", err)
	}
}
