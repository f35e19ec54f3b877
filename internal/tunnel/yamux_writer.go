package tunnel

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/internal/socket"
)

const (
	// The quantum is how much bulk data one batch holds. It follows the link's
	// speed so that a batch takes about batchTime to send.
	minQuantum = 8 << 10
	maxQuantum = 256 << 10
	batchTime  = 4 * time.Millisecond

	// Writes up to smallWrite, such as keystrokes and requests, do not queue
	// behind bulk data, as long as they add at most smallSlack to a batch.
	smallWrite = 4 << 10
	smallSlack = 64 << 10

	// A batch reaches maxBatch only if the other end sends but never reads.
	maxBatch = 8 << 20
)

// A frameWriter gathers outgoing frames into batches, which take one system call each, and shares
// the link between streams.
//
// yamux sends from one goroutine, so anything that blocks it delays every stream. The frameWriter
// therefore never blocks yamux. Streams wait their turn in reserve, before they call yamux.
type frameWriter struct {
	wire    *wire
	done    <-chan struct{}
	wake    chan struct{}
	quantum atomic.Int64

	bodyLeft int // bytes left of the frame that yamux is writing; only yamux sets it, under mu

	mu       sync.Mutex
	batch    *socket.Buffer // nil if empty
	lastSize int
	signals  []byte // waiting for the end of a frame
	reserved int    // bytes on their way through yamux
	waiters  []waiter
	active   bool // something was sent since the last heartbeat call
}

// A waiter is a write that waits for room in a batch.
type waiter struct {
	size int
	// closed belongs to the write's stream.
	closed *bool
	// admitted gets whether the write has room.
	admitted chan bool
}

func newFrameWriter(conn *wire, done <-chan struct{}) *frameWriter {
	w := &frameWriter{wire: conn, done: done, wake: make(chan struct{}, 1)}
	w.quantum.Store(4 * minQuantum)
	return w
}

// reserve waits until a batch has room for n bytes, first come first served. It returns false if
// the session ends, or cancel is called with closed, first. Otherwise the caller writes, and then calls release.
func (w *frameWriter) reserve(n int, closed *bool) bool {
	w.mu.Lock()
	if *closed {
		w.mu.Unlock()
		return false
	}
	if n <= smallWrite && w.hasRoom(smallSlack) || len(w.waiters) == 0 && w.hasRoom(0) {
		w.reserved += n
		w.mu.Unlock()
		return true
	}
	admitted := make(chan bool, 1)
	w.waiters = append(w.waiters, waiter{n, closed, admitted})
	w.mu.Unlock()
	select {
	case ok := <-admitted:
		return ok
	case <-w.done:
		return false
	}
}

// cancel fails a stream's writes. On a dead link they would wait for as long as the session lasts,
// and keep a resumable connection from its next path.
func (w *frameWriter) cancel(closed *bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*closed = true
	if i := slices.IndexFunc(w.waiters, func(other waiter) bool { return other.closed == closed }); i >= 0 {
		w.waiters[i].admitted <- false
		w.waiters = slices.Delete(w.waiters, i, i+1)
	}
}

func (w *frameWriter) release(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reserved -= n
	w.wakeWaiters()
}

func (w *frameWriter) hasRoom(slack int) bool {
	pending := w.reserved
	if w.batch != nil {
		pending += len(w.batch.B)
	}
	return pending < int(w.quantum.Load())+slack
}

func (w *frameWriter) wakeWaiters() {
	for len(w.waiters) > 0 && w.hasRoom(0) {
		w.reserved += w.waiters[0].size
		w.waiters[0].admitted <- true
		w.waiters = w.waiters[1:]
	}
}

// headerOf returns p if it is a header. yamux writes headers and bodies separately.
func (w *frameWriter) headerOf(p []byte) (*header, bool) {
	if w.bodyLeft > 0 {
		return nil, false
	}
	return (*header)(p), true
}

// write adds a header or a body from yamux.
func (w *frameWriter) write(p []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if h, ok := w.headerOf(p); ok {
		w.bodyLeft = h.bodySize()
	} else {
		w.bodyLeft -= len(p)
	}
	w.append(p)
	w.endFrame()
}

// signal adds a frame of our own.
func (w *frameWriter) signal(h header) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.signals = append(w.signals, h[:]...)
	w.endFrame()
}

// heartbeat sends a ping, unless something else was sent since the last call.
func (w *frameWriter) heartbeat() {
	w.mu.Lock()
	active := w.active
	w.active = false
	w.mu.Unlock()
	if !active {
		w.signal(newHeader(typePing, flagACK, 0, 0))
	}
}

func (w *frameWriter) endFrame() {
	if w.bodyLeft > 0 {
		return
	}
	w.append(w.signals)
	w.signals = w.signals[:0]
	w.active = true
	wake(w.wake)
}

func (w *frameWriter) append(p []byte) {
	if w.batch == nil {
		w.batch = socket.NewBuffer(w.lastSize)
		w.batch.B = w.batch.B[:headroom]
	}
	if len(w.batch.B) > maxBatch {
		w.wire.socket.Close() // This fails the write that run is stuck in.
		return
	}
	w.batch.Append(p)
}

// run sends batches until the session ends or a write fails.
func (w *frameWriter) run() error {
	for {
		select {
		case <-w.wake:
		case <-w.done:
			return ErrClosed
		}
		// Goroutines that are ready to write get to join this batch.
		runtime.Gosched()

		w.mu.Lock()
		batch := w.batch
		w.batch = nil
		if batch != nil {
			w.lastSize = min(len(batch.B), 2*maxQuantum)
		}
		w.wakeWaiters()
		w.mu.Unlock()
		if batch == nil {
			continue
		}
		if err := w.send(batch); err != nil {
			return fmt.Errorf("send: %w", err)
		}
	}
}

func (w *frameWriter) send(batch *socket.Buffer) error {
	defer batch.Release()
	quantum := w.quantum.Load()
	if int64(len(batch.B)) < quantum/2 {
		return w.wire.send(batch.B)
	}
	start := time.Now()
	err := w.wire.send(batch.B)
	if took := time.Since(start); took > batchTime {
		w.quantum.Store(max(quantum/2, minQuantum))
	} else if took < batchTime/4 {
		w.quantum.Store(min(quantum+minQuantum, maxQuantum))
	}
	return err
}
