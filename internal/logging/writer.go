package logging

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxQueued is how many bytes may wait for a log's reader.
	maxQueued = 1 << 20
	// maxQueuedAudit keeps room for audit records when other lines are already dropped.
	maxQueuedAudit = 16 << 20
)

// A Writer takes whole lines and never blocks. It drops the lines that do not fit in its
// queue or cannot be written, and counts them.
type Writer struct {
	out     *lineWriter
	dropped atomic.Int64
	// lostAudit counts the dropped lines that were audit records.
	lostAudit atomic.Int64

	mu     sync.Mutex
	queue  []queuedLine // the first is being written
	queued int
	// empty is closed when the queue becomes empty. It is nil while drain is not running.
	empty chan struct{}
}

type queuedLine struct {
	text  []byte
	audit bool
	at    time.Time
}

// NewWriter returns a Writer to out.
func NewWriter(out io.Writer) *Writer { return &Writer{out: &lineWriter{out: out}} }

// Write queues one line. It never fails.
func (w *Writer) Write(line []byte) (int, error) {
	w.enqueue(line, false)
	return len(line), nil
}

// DroppedHelp is the help text of the metric that sums Dropped over a program's Writers.
const DroppedHelp = "Lines of the main log and the access log that were dropped, because the reader or the disk was too slow or failed."

// Dropped returns how many lines have been lost.
func (w *Writer) Dropped() int64 { return w.dropped.Load() }

func (w *Writer) enqueue(text []byte, audit bool) {
	limit := maxQueued
	if audit {
		limit = maxQueuedAudit
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queued >= limit {
		w.drop(audit)
		return
	}
	w.queue, w.queued = append(w.queue, queuedLine{bytes.Clone(text), audit, time.Now()}), w.queued+len(text)
	if w.empty == nil {
		w.empty = make(chan struct{})
		go w.drain()
	}
}

func (w *Writer) drop(audit bool) {
	w.dropped.Add(1)
	if audit {
		w.lostAudit.Add(1)
	}
}

// drain empties the queue. It writes one line at a time, so that a pipe never mixes a line with
// another process's output.
func (w *Writer) drain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queue) > 0 {
		line := w.queue[0]
		w.mu.Unlock()
		if _, err := w.out.Write(line.text); err != nil {
			w.drop(line.audit)
		}
		w.mu.Lock()
		w.queued -= len(line.text)
		w.queue[0] = queuedLine{}
		w.queue = w.queue[1:]
	}
	close(w.empty)
	w.queue, w.empty = nil, nil
}

// Flush waits until the queue is empty, or its oldest line has waited for timeout. So
// a reader that has stalled delays only the first caller.
func (w *Writer) Flush(timeout time.Duration) {
	w.mu.Lock()
	empty := w.empty
	if empty != nil {
		timeout -= time.Since(w.queue[0].at)
	}
	w.mu.Unlock()
	if empty != nil {
		select {
		case <-empty:
		case <-time.After(timeout):
		}
	}
}

// A lineWriter ends a partly written line, as a full disk leaves it, before it writes the next
// line.
type lineWriter struct {
	out     io.Writer
	midLine bool
}

func (l *lineWriter) Write(line []byte) (int, error) {
	if l.midLine {
		if _, err := io.WriteString(l.out, "\n"); err != nil {
			return 0, err
		}
	}
	n, err := l.out.Write(line)
	l.midLine = err != nil && n > 0
	return n, err
}
