package tunnel

import (
	"fmt"
	"runtime"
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

	// maxBatch is out of reach unless the other end talks but never reads.
	maxBatch = 8 << 20
)

// An outbox gathers outgoing frames into batches, one system call each, and
// shares the link between streams.
//
// yamux sends from one goroutine, so anything that blocks it delays every
// stream. The outbox therefore never does: streams wait their turn in admit,
// before they call yamux.
type outbox struct {
	wire    *wire
	done    <-chan struct{}
	wake    chan struct{}
	quantum atomic.Int64

	bodyLeft int // of the frame that yamux is writing; set under mu, by yamux only

	mu       sync.Mutex
	batch    *socket.Buffer // nil if empty
	lastSize int
	signals  []byte // waiting for the end of a frame
	admitted int    // bytes on their way through yamux
	turns    []turn
	active   bool // something was sent since the last heartbeat call
}

// A turn is a write that waits for room in a batch.
type turn struct {
	size  int
	ready chan struct{}
}

func newOutbox(w *wire, done <-chan struct{}) *outbox {
	o := &outbox{wire: w, done: done, wake: make(chan struct{}, 1)}
	o.quantum.Store(4 * minQuantum)
	return o
}

// admit waits until a batch has room for n bytes, first come first served. It
// returns false if the session ends first. The caller then calls written.
func (o *outbox) admit(n int) bool {
	o.mu.Lock()
	if n <= smallWrite && o.hasRoom(smallSlack) || len(o.turns) == 0 && o.hasRoom(0) {
		o.admitted += n
		o.mu.Unlock()
		return true
	}
	ready := make(chan struct{})
	o.turns = append(o.turns, turn{n, ready})
	o.mu.Unlock()
	select {
	case <-ready:
		return true
	case <-o.done:
		return false
	}
}

func (o *outbox) written(n int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.admitted -= n
	o.nextTurns()
}

func (o *outbox) hasRoom(slack int) bool {
	pending := o.admitted
	if o.batch != nil {
		pending += len(o.batch.B)
	}
	return pending < int(o.quantum.Load())+slack
}

func (o *outbox) nextTurns() {
	for len(o.turns) > 0 && o.hasRoom(0) {
		o.admitted += o.turns[0].size
		close(o.turns[0].ready)
		o.turns = o.turns[1:]
	}
}

// headerOf returns p if it is a header. yamux writes headers and bodies apart.
func (o *outbox) headerOf(p []byte) (*header, bool) {
	if o.bodyLeft > 0 {
		return nil, false
	}
	return (*header)(p), true
}

// write adds a header or a body from yamux.
func (o *outbox) write(p []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if h, ok := o.headerOf(p); ok {
		o.bodyLeft = h.bodySize()
	} else {
		o.bodyLeft -= len(p)
	}
	o.append(p)
	o.endFrame()
}

// signal adds a frame of our own.
func (o *outbox) signal(h header) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.signals = append(o.signals, h[:]...)
	o.endFrame()
}

// heartbeat sends one, unless something else was sent since the last call.
func (o *outbox) heartbeat() {
	o.mu.Lock()
	active := o.active
	o.active = false
	o.mu.Unlock()
	if !active {
		o.signal(newHeader(typePing, flagACK, 0, 0))
	}
}

func (o *outbox) endFrame() {
	if o.bodyLeft > 0 {
		return
	}
	o.append(o.signals)
	o.signals = o.signals[:0]
	o.active = true
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *outbox) append(p []byte) {
	if o.batch == nil {
		o.batch = socket.NewBuffer(o.lastSize)
		o.batch.B = o.batch.B[:headroom]
	}
	if len(o.batch.B) > maxBatch {
		o.wire.socket.Close() // Fails the write that run is stuck in.
		return
	}
	o.batch.Append(p)
}

// run sends batches until the session ends or a write fails.
func (o *outbox) run() error {
	for {
		select {
		case <-o.wake:
		case <-o.done:
			return ErrClosed
		}
		// Goroutines that are ready to write get to join this batch.
		runtime.Gosched()

		o.mu.Lock()
		batch := o.batch
		if o.batch = nil; batch != nil {
			o.lastSize = min(len(batch.B), 2*maxQuantum)
		}
		o.nextTurns()
		o.mu.Unlock()
		if batch == nil {
			continue
		}
		if err := o.send(batch); err != nil {
			return fmt.Errorf("send: %w", err)
		}
	}
}

func (o *outbox) send(batch *socket.Buffer) error {
	defer batch.Release()
	quantum := o.quantum.Load()
	if int64(len(batch.B)) < quantum/2 {
		return o.wire.send(batch.B)
	}
	start := time.Now()
	err := o.wire.send(batch.B)
	if took := time.Since(start); took > batchTime {
		o.quantum.Store(max(quantum/2, minQuantum))
	} else if took < batchTime/4 {
		o.quantum.Store(min(quantum+minQuantum, maxQuantum))
	}
	return err
}
