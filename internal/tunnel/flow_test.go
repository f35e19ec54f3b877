package tunnel

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren-rde/warren/test/must"
)

// echoFlow returns the opener's end of a flow whose other end sends everything back, and what comes back.
func (p pair) echoFlow(t *testing.T) (*Flow, <-chan []byte) {
	opened, accepted := p.stream()
	answers := make(chan []byte, 1024)
	var far atomic.Pointer[Flow]
	far.Store(NewFlow(accepted, func(datagrams [][]byte) { far.Load().Send(datagrams...) }))
	near := NewFlow(opened, func(datagrams [][]byte) {
		for _, datagram := range datagrams {
			answers <- bytes.Clone(datagram)
		}
	})
	var running sync.WaitGroup
	for _, f := range []*Flow{near, far.Load()} {
		running.Go(func() { _ = f.Run() })
	}
	t.Cleanup(running.Wait)
	return near, answers
}

func TestFlowsKeepBoundaries(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, p pair) {
		f, answers := p.echoFlow(t)
		// Each burst leaves in one write, and the sizes lie around those of packets and buffers.
		for _, burst := range [][]int{{0}, {0, 1, 2, 3}, {1097, 1098, 1099, 1300, 1498, 1499}, {2046, 2047, 16384}, {MaxDatagram, 5, MaxDatagram - 1}} {
			missing := map[string]bool{}
			for _, size := range burst {
				missing[string(bytes.Repeat([]byte{0xff, byte(size), 0}, size)[:size])] = true
			}
			sent := maps.Clone(missing)
			for deadline := time.Now().Add(testTimeout); len(missing) > 0; {
				if time.Now().After(deadline) {
					t.Fatalf("%d of %v did not come back", len(missing), burst)
				}
				for datagram := range missing {
					f.Send([]byte(datagram))
				}
				for retry := time.After(time.Second); len(missing) > 0 && retry != nil; {
					select {
					case answer := <-answers:
						if !sent[string(answer)] && slices.Contains(burst, len(answer)) {
							t.Fatalf("a datagram of %d bytes has changed", len(answer))
						}
						delete(missing, string(answer))
					case <-retry:
						retry = nil
					}
				}
			}
		}
		f.Close(nil)
		p.awaitDrained(t)
	})
}

func TestSmallDatagramsBypassTheStreamOnQUIC(t *testing.T) {
	p := quicPair(t)
	defer p.gateway.Close()
	defer p.agent.Close()
	f, answers := p.echoFlow(t)
	must.Await(t, "the other end's being ready", f.peerReady.Load)
	before := f.stream.BytesTransferred()
	f.Send(make([]byte, 1000))
	select {
	case <-answers:
	case <-time.After(testTimeout):
		t.Fatal("no answer")
	}
	if onStream := f.stream.BytesTransferred() - before; onStream != 0 {
		t.Errorf("%d bytes went on the stream", onStream)
	}
}

func TestAStalledFlowDrops(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, p pair) {
		opened, unread := p.stream()
		f := NewFlow(opened, func([][]byte) {})
		const count, size = 4000, 8000
		for range count {
			f.Send(make([]byte, size))
		}
		must.Await(t, "an empty backlog", func() bool { return p.gateway.flows.backlog.Load() == 0 })
		if kept := (count - p.gateway.meter.Dropped.Load()) * size; kept > minFlowWindow+maxStreamWrite {
			t.Errorf("%d bytes were kept", kept)
		}
		f.Close(nil)
		unread.Abort(Aborted)
		p.awaitDrained(t)
	})
}

func TestADatagramThatWaitsBehindOtherFlowsIsDropped(t *testing.T) {
	p := quicPair(t)
	defer p.gateway.Close()
	defer p.agent.Close()
	f, _ := p.echoFlow(t)
	must.Await(t, "the other end's being ready", f.peerReady.Load)
	must.Await(t, "a drop", func() bool {
		p.gateway.flows.quic.mu.Lock() // So does another flow while it waits for the link.
		f.Send([]byte("stale"))
		time.Sleep(maxWriteDelay + 50*time.Millisecond)
		p.gateway.flows.quic.mu.Unlock()
		return p.gateway.meter.Dropped.Load() > 0
	})
}

// abortedStream is the part of a stream that a quietTransport's session needs.
type abortedStream struct {
	transportStream
	code chan Code
}

func (s abortedStream) close(code Code) { s.code <- code }

func TestSilenceEndsFlowsButNoOtherStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, aborted := newSession("test", Opener, nil, nil), make(chan Code, 2)
		s.transport = new(quietTransport)
		flow, other := must.Value(s.addLocked(1, false)), must.Value(s.addLocked(3, false))
		flow.inner, other.inner = abortedStream{code: aborted}, abortedStream{code: aborted}
		NewFlow(flow, nil)
		s.startLivenessCheck(yamuxTick)
		defer s.fail(ErrClosed)

		time.Sleep(yamuxSilenceLimit - time.Millisecond)
		if len(aborted) != 0 {
			t.Fatal("a stream ended before the tunnel counted as silent")
		}
		time.Sleep(2 * time.Millisecond)
		if len(aborted) != 1 || <-aborted != UpstreamLost || !flow.closed || s.Err() != nil {
			t.Errorf("the flow has ended: %v, the other stream: %v, and the session: %v", flow.closed, other.closed, s.Err())
		}
	})
}

func TestAFlowsWindowFollowsTheLink(t *testing.T) {
	// The sender always has more. The link has a round trip of 100 ms, and a buffer without end.
	for _, rate := range []int64{1e6, 20e6} {
		var w flowWindow
		var arrived []int64 // by each millisecond
		var credited int64
		for ms := range 5000 {
			if ms >= 100 {
				credited = arrived[ms-100]
			}
			for w.hasRoom(w.written-credited, time.UnixMilli(int64(ms))) {
				w.written += 1000
			}
			if ms == 0 {
				arrived = []int64{0}
			} else {
				arrived = append(arrived, min(arrived[ms-1]+rate/1000, w.written))
			}
		}
		if carried, queued := arrived[4999]-arrived[3999], w.written-arrived[4999]; carried < rate*9/10 || queued > rate/2 {
			t.Errorf("at %d bytes a second, the last second carried %d, and %d are queued", rate, carried, queued)
		}
	}
}

func TestFlowsNeitherCountAsUseNorKeepASessionOpen(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, p pair) {
		p.echoFlow(t)
		must.Await(t, "no stream in use", func() bool { return p.gateway.NumOpened() == 0 })
		p.gateway.CloseWhenIdle()
		if p.gateway.Err() == nil {
			t.Error("the session is still open")
		}
	})
}

func TestAnOversizedRecordEndsItsFlow(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, p pair) {
		opened, accepted := p.stream()
		must.Value(opened.Write([]byte{0xff, 0xfe, 0}))
		if err := NewFlow(accepted, func([][]byte) { t.Error("it was delivered") }).Run(); !errors.Is(err, errProtocol) {
			t.Errorf("the flow ended with %v", err)
		}
		must.Value(p.gateway.Open(context.Background(), "the session lives on"))
	})
}
