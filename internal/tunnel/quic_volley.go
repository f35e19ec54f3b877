package tunnel

import (
	"runtime"
	"sync"

	"github.com/quic-go/quic-go"
)

// maxVolleyWrite leaves room for another in a packet.
const maxVolleyWrite = 512

// A volley hands quic-go the small writes of many streams in one go. Given one at
// a time, it sends a packet for each before the next writer has run.
type volley struct {
	writes []volleyWrite
	fired  sync.WaitGroup
}

type volleyWrite struct {
	stream *quic.Stream
	data   []byte
	taken  bool
}

// joinVolley reports whether all of data was taken. If not, none was.
func (t *quicTransport) joinVolley(stream *quic.Stream, data []byte) bool {
	t.mu.Lock()
	first := t.volley == nil
	if first {
		t.volley = new(volley)
		t.volley.fired.Add(1)
	}
	v, own := t.volley, len(t.volley.writes)
	v.writes = append(v.writes, volleyWrite{stream: stream, data: data})
	t.mu.Unlock()

	if first {
		runtime.Gosched() // Goroutines that are ready to write get to join.
		t.mu.Lock()
		t.volley = nil
		t.mu.Unlock()
		for i, w := range v.writes {
			v.writes[i].taken = w.stream.TryWriteAll(w.data) == nil
		}
		v.fired.Done()
	}
	v.fired.Wait()
	return v.writes[own].taken
}
