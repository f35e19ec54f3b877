package tunnel

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/warren-rde/warren/internal/socket"
	"github.com/warren-rde/warren/test/must"
)

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b)
	return b
}

// expectBytes reads r to its end. It compares as it goes, since collecting many
// megabytes costs more than carrying them.
func expectBytes(t *testing.T, r io.Reader, want []byte) {
	t.Helper()
	buffer, offset := make([]byte, 64<<10), 0
	for err := error(nil); err == nil; {
		var n int
		n, err = r.Read(buffer)
		if !bytes.HasPrefix(want[offset:], buffer[:n]) {
			t.Errorf("of %d bytes, the %d after the first %d are wrong", len(want), n, offset)
			_, _ = io.Copy(io.Discard, r) // The writer would wait for ever.
			return
		}
		offset += n
		if err != nil && (!errors.Is(err, io.EOF) || offset != len(want)) {
			t.Errorf("got %d of %d bytes, and then %v", offset, len(want), err)
		}
	}
}

func TestStreamsCarryBytesBothWaysAtOnce(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(t *testing.T, p pair) {
		var streams sync.WaitGroup
		for _, size := range []int{0, 1, minWindow - 1, minWindow, minWindow + 1, initialWindow + 1, 3 * maxBorrowed} {
			opened, accepted := p.stream()
			want := randomBytes(size)
			streams.Go(func() {
				defer accepted.Close()
				must.Value(io.Copy(accepted, accepted))
			})
			streams.Go(func() {
				must.Value(opened.Write(want))
				if err := opened.CloseWrite(); err != nil {
					t.Error(err)
				}
			})
			streams.Go(func() {
				expectBytes(t, opened, want)
				opened.Close()
			})
		}
		streams.Wait()
		p.awaitDrained(t)
	})
}

func TestAbortArrivesAfterTheDataWithItsCode(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(t *testing.T, p pair) {
		opened, accepted := p.stream()
		must.Value(accepted.Write([]byte("partial")))
		accepted.Abort(NotListening)
		if got, err := io.ReadAll(opened); string(got) != "partial" || !errors.Is(err, NotListening) {
			t.Errorf("read %q, %v", got, err)
		}
		must.Await(t, "writes fail", func() bool { _, err := opened.Write([]byte("x")); return errors.Is(err, NotListening) })
		opened.Close()
		p.awaitDrained(t)
	})
}

func TestAbortUnblocksBothEnds(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(t *testing.T, p pair) {
		opened, accepted := p.stream()
		errs := make(chan error)
		go func() { _, err := opened.Read(make([]byte, 1)); errs <- err }()
		go func() { _, err := opened.Write(make([]byte, 2*maxBorrowed)); errs <- err }()
		must.Await(t, "the writer runs out of credit", func() bool { return p.gateway.meter.Sent.Load() > initialWindow/2 })
		opened.Abort(Aborted)
		for range 2 {
			if err := <-errs; !errors.Is(err, net.ErrClosed) {
				t.Errorf("got %v, want net.ErrClosed", err)
			}
		}
		if _, err := io.Copy(io.Discard, accepted); !errors.Is(err, Aborted) {
			t.Errorf("the other end got %v", err)
		}
		accepted.Close()
		p.awaitDrained(t)
	})
}

func TestLostTunnelIsNeverACleanEnd(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(t *testing.T, p pair) {
		opened, accepted := p.stream()
		client, service := p.spliced(t)
		p.agent.Close()
		for _, r := range []io.Reader{opened, accepted, client, service} {
			if _, err := io.ReadAll(r); err == nil || errors.Is(err, io.EOF) || errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("%T ended with %v", r, err)
			}
		}
	})
}

func TestStalledStreamsStayInBudgetAndBlockNoOther(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(t *testing.T, p pair) {
		const stalled = 300
		var writers sync.WaitGroup
		var ends []*Stream
		payload := make([]byte, 2*maxBorrowed)
		for range stalled {
			opened, accepted := p.stream()
			ends = append(ends, opened, accepted)
			writers.Go(func() { _, _ = accepted.Write(payload) })
		}
		must.Await(t, "every writer is held up", func() bool {
			p.agent.mu.Lock()
			defer p.agent.mu.Unlock()
			for _, s := range p.agent.streams {
				if s.writable == nil {
					return false
				}
			}
			return true
		})
		if sent := p.agent.meter.Sent.Load(); sent > stalled*minWindow+poolSize {
			t.Errorf("%d bytes are unread", sent)
		}

		opened, accepted := p.stream()
		want := randomBytes(1 << 20)
		writers.Go(func() { must.Value(accepted.Write(want)); accepted.Close() })
		if got, err := io.ReadAll(opened); err != nil || !bytes.Equal(got, want) {
			t.Errorf("a further stream got %d bytes, %v", len(got), err)
		}
		for _, s := range append(ends, opened) {
			s.Abort(Aborted)
		}
		writers.Wait()
		p.awaitDrained(t)
	})
}

func TestUnreadDataSurvivesTrimming(t *testing.T) {
	t.Parallel()
	p := webSocketPair(t, false)
	defer p.gateway.Close()
	defer p.agent.Close()
	opened, accepted := p.stream()
	want := randomBytes(200 << 10)
	must.Value(accepted.Write(want[:100<<10]))
	pipe := opened.inner.(*yamuxStream)
	must.Await(t, "yamux's buffer is emptied", func() bool {
		pipe.readMu.Lock()
		defer pipe.readMu.Unlock()
		return len(bytes.Join(pipe.spilled, nil)) == 100<<10
	})
	must.Value(accepted.Write(want[100<<10:]))
	accepted.Close()
	if got, err := io.ReadAll(opened); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

// Reaching the limit takes about a second, so the other transports have their turn under the e2e tag.
func TestStreamLimitRefusesAtOnceAndRecovers(t *testing.T) {
	t.Parallel()
	p := webSocketPair(t, false)
	defer p.gateway.Close()
	defer p.agent.Close()
	testStreamLimit(t, p)
}

func testStreamLimit(t *testing.T, p pair) {
	var ends []*Stream
	for range MaxStreams {
		opened, accepted := p.stream()
		ends = append(ends, opened, accepted)
	}
	if _, err := p.gateway.Open(t.Context(), "service"); !errors.Is(err, ErrTooManyStreams) {
		t.Fatalf("got %v", err)
	}
	for _, s := range ends {
		s.Abort(Aborted)
	}
	p.awaitDrained(t)
	p.stream()
}

func TestCloseWhenIdleLetsStreamsFinish(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(t *testing.T, p pair) {
		opened, accepted := p.stream()
		p.gateway.CloseWhenIdle()
		if _, err := p.gateway.Open(t.Context(), "service"); !errors.Is(err, ErrClosed) {
			t.Errorf("a new stream got %v", err)
		}
		must.Value(accepted.Write([]byte("last words")))
		accepted.Close()
		if got, err := io.ReadAll(opened); string(got) != "last words" || err != nil {
			t.Errorf("read %q, %v", got, err)
		}
		opened.Close()
		must.Await(t, "the session ends", func() bool { return p.agent.Err() != nil })
	})
}

func TestDeadlines(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(t *testing.T, p pair) {
		opened, accepted := p.stream()
		_ = opened.SetDeadline(time.Now().Add(20 * time.Millisecond))
		if _, err := opened.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("Read: %v", err)
		}
		if _, err := opened.Write([]byte("x")); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("Write: %v", err)
		}
		_ = opened.SetDeadline(time.Time{})
		must.Value(accepted.Write([]byte("y")))
		if n, err := opened.Read(make([]byte, 1)); n != 1 || err != nil {
			t.Errorf("afterwards: %d, %v", n, err)
		}
	})
}

func TestSplicePassesHalfCloses(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(t *testing.T, p pair) {
		for _, clientFirst := range []bool{true, false} {
			first, second := p.spliced(t)
			if !clientFirst {
				first, second = second, first
			}
			for _, turn := range [][2]*net.TCPConn{{first, second}, {second, first}} {
				want := randomBytes(1 << 20)
				go func() {
					must.Value(turn[0].Write(want))
					_ = turn[0].CloseWrite()
				}()
				if got, err := io.ReadAll(turn[1]); err != nil || !bytes.Equal(got, want) {
					t.Fatalf("got %d bytes, %v", len(got), err)
				}
			}
		}
		p.awaitDrained(t)
	})
}

// The kernel tells only one system call of a reset. With data going both ways
// that is often a write, and the read after it must not look like an end.
func TestSplicePassesResetsWhoeverSeesThem(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(t *testing.T, p pair) {
		for range 50 {
			client, service := p.spliced(t)
			must.Value(client.Write(make([]byte, 48<<10)))
			must.Value(service.Read(make([]byte, 1)))
			_ = service.SetLinger(0)
			service.Close()
			if _, err := io.ReadAll(client); err == nil {
				t.Fatal("a reset arrived as a clean end")
			}
		}
		p.awaitDrained(t)
	})
}

func TestSpliceNoticesAClientThatDiesWhileStalled(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(t *testing.T, p pair) {
		client, _ := p.spliced(t)
		for chunk, err := make([]byte, 1<<20), error(nil); err == nil; {
			_ = client.SetWriteDeadline(time.Now().Add(300 * time.Millisecond))
			_, err = client.Write(chunk)
		}
		_ = client.SetLinger(0)
		client.Close()
		p.awaitDrained(t)
	})
}

func TestControlCarriesTheLatestState(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(t *testing.T, p pair) {
		greeted := make(chan *GatewayControl)
		go func() {
			control, hello, err := AcceptControl(p.gateway)
			if err != nil || hello.ID != "agent-1" {
				t.Errorf("greeting: %+v, %v", hello, err)
			}
			control.Send(GatewayState{Workload: "default/studio"})
			greeted <- control
		}()
		control, state, err := OpenControl(t.Context(), p.agent, AgentState{ID: "agent-1"})
		if err != nil || state.Workload != "default/studio" {
			t.Fatalf("answer: %+v, %v", state, err)
		}

		gateway := <-greeted
		for i := range 10000 {
			gateway.Send(GatewayState{Version: i + 1}) // Nobody reads yet, and this must not block.
		}
		for state.Version != 10000 {
			state = must.Value(control.Receive())
		}

		// What a later version adds is ignored.
		must.Value(control.stream.Write([]byte(`{"version":2,"features":["x"],"sleep":{"now":true},"leaving":true}` + "\n")))
		if state := must.Value(gateway.Receive()); !state.Leaving {
			t.Errorf("got %+v", state)
		}
	})
}

func TestQUICRefusalReachesTheAgent(t *testing.T) {
	t.Parallel()
	l, addr, client := listenQUIC(t)
	go func() {
		pending := must.Value(l.Accept())
		pending.Refuse(&Refusal{Status: 401, Message: "not " + must.Value(pending.Credentials()).Token + "\x1b[2J"})
	}()
	_, err := DialQUIC(t.Context(), addr, client, Credentials{Token: "this"}, 0)
	if want := "the server answered 401 Unauthorized: not this[2J"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestQUICToANearGatewayIsCalledOff(t *testing.T) {
	t.Parallel()
	_, addr, client := listenQUIC(t)
	if _, err := DialQUIC(t.Context(), addr, client, Credentials{Token: "t"}, time.Hour); !errors.Is(err, ErrLowRTT) {
		t.Errorf("got %v", err)
	}
}

func TestSpliceEndsWhenAnEchoIsClosedInMidFlow(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(t *testing.T, p pair) {
		opened, accepted := p.stream()
		back, service := tcpPair()
		var running sync.WaitGroup
		defer running.Wait()
		running.Go(func() { _, _, _ = accepted.Splice(socket.Wrap(back)) })
		running.Go(func() {
			defer service.Close()
			_, _ = io.Copy(struct{ io.Writer }{service}, struct{ io.Reader }{service})
		})
		// Every buffer on the way there and back fills up.
		for chunk, err := make([]byte, 1<<20), error(nil); err == nil; {
			_ = opened.SetWriteDeadline(time.Now().Add(300 * time.Millisecond))
			_, err = opened.Write(chunk)
		}
		opened.Close()
		p.awaitDrained(t)
	})
}

func TestOneWorkloadsStalledStreamsSlowNoOtherOnTheMesh(t *testing.T) {
	t.Parallel()
	p := meshPair(t)
	defer p.gateway.Close()
	defer p.agent.Close()
	open := func(name string) *Stream {
		must.Value(p.gateway.Open(t.Context(), name))
		accepted := must.Value(p.agent.Accept())
		must.Value(accepted.ReadName())
		return accepted
	}
	for range 1000 {
		must.Value(open("stalled uid service -").awaitWindow(2*maxBorrowed, true, nil))
	}
	if room := must.Value(open("stalled uid service -").awaitWindow(2*maxBorrowed, false, nil)); room != minWindow {
		t.Errorf("the same workload has %d bytes", room)
	}
	if room := must.Value(open("other uid service -").awaitWindow(2*maxBorrowed, false, nil)); room != minWindow+maxBorrowed {
		t.Errorf("another workload has %d bytes", room)
	}
}

func TestControlEndsWithItsSession(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(t *testing.T, p pair) {
		stream := must.Value(p.agent.Open(t.Context(), controlName))
		must.Value(stream.Write(bytes.Repeat([]byte("{}\n"), 1000)))
		control, _, err := AcceptControl(p.gateway)
		if err != nil {
			t.Fatal(err)
		}
		p.gateway.Close()
		if _, err := control.Receive(); !errors.Is(err, ErrClosed) {
			t.Errorf("got %v", err)
		}
	})
}
