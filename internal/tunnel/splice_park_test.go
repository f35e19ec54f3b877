package tunnel

import (
	"runtime"
	"slices"
	"testing"

	"github.com/warren-rde/warren/test/must"
)

// Small frames go straight to the socket until it is full. The pump must then take
// over in the middle of one.
func TestSmallWritesKeepTheirOrderPastAFullSocket(t *testing.T) {
	t.Parallel()
	want := randomBytes(24 << 20)
	onEveryTransport(t, func(t *testing.T, p pair) {
		client, service := p.spliced(t)
		go func() {
			for piece := range slices.Chunk(want, 1499) {
				must.Value(client.Write(piece))
			}
			_ = client.CloseWrite()
		}()
		must.Await(t, "the tunnel holds data that the service's socket did not take", func() bool {
			p.gateway.mu.Lock()
			defer p.gateway.mu.Unlock()
			for _, stream := range p.gateway.streams {
				return stream.sent > maxBorrowed/2
			}
			return false
		})
		expectBytes(t, service, want)
	})
}

func TestIdleConnectionHasOneGoroutineAtEachEnd(t *testing.T) {
	p := webSocketPair(t, true)
	defer p.gateway.Close()
	defer p.agent.Close()
	const count = 100
	before := runtime.NumGoroutine()
	for range count {
		client, service := p.spliced(t)
		must.Value(client.Write([]byte("x")))
		must.Value(service.Read(make([]byte, 1)))
	}
	must.Await(t, "the pumps park", func() bool { return runtime.NumGoroutine() <= before+2*count })
}

func TestWatchReadableSeesDataAndTheEnd(t *testing.T) {
	t.Parallel()
	onEveryTransport(t, func(t *testing.T, p pair) {
		for _, act := range []func(*Stream){func(s *Stream) { must.Value(s.Write([]byte("x"))) }, func(s *Stream) { s.Close() }} {
			opened, accepted := p.stream()
			readable := opened.WatchReadable()
			must.Value(opened.Write([]byte("x")))
			must.Value(accepted.Read(make([]byte, 1)))
			if readable() {
				t.Error("its own write made it readable")
			}
			act(accepted)
			must.Await(t, "it is readable", readable)
		}
	})
}
