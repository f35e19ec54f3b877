package tunnel

import (
	"runtime"
	"sync"

	"github.com/quic-go/quic-go"
)

// maxBatchedWrite leaves room for another write in the same packet.
const maxBatchedWrite = 512

// A writeBatcher hands quic-go the small writes of many streams together. Given one at
// a time, quic-go sends a packet for each before the next writer has run.
type writeBatcher struct {
	mu   sync.Mutex
	open *writeBatch // the batch that writers can still join, or nil
}

type writeBatch struct {
	writes  []batchedWrite
	flushed sync.WaitGroup
}

type batchedWrite struct {
	stream   *quic.Stream
	data     []byte
	accepted bool
}

// tryWrite reports whether quic-go accepted all of data. If not, it accepted none.
func (b *writeBatcher) tryWrite(stream *quic.Stream, data []byte) bool {
	b.mu.Lock()
	first := b.open == nil
	if first {
		b.open = new(writeBatch)
		b.open.flushed.Add(1)
	}
	batch, own := b.open, len(b.open.writes)
	batch.writes = append(batch.writes, batchedWrite{stream: stream, data: data})
	b.mu.Unlock()

	if first {
		runtime.Gosched() // Goroutines that are ready to write get to join.
		b.mu.Lock()
		b.open = nil
		b.mu.Unlock()
		for i, w := range batch.writes {
			batch.writes[i].accepted = w.stream.TryWriteAll(w.data) == nil
		}
		batch.flushed.Done()
	}
	batch.flushed.Wait()
	return batch.writes[own].accepted
}
