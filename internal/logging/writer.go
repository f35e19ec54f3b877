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
	// lostAudit counts the audit records among those that were dropped.
	lostAudit atomic.Int64

	mu     sync.Mutex
	queue  []queuedLine // the first is being written
	queued int
	// empty is closed when the queue is. It is nil while no goroutine writes.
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

// DroppedHelp describes the metric that has the sum of a program's Dropped.
const DroppedHelp = "Lines of the main log and the access log that were dropped, because their reader or disk did not take them."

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
		go w.drain(w.queue[0])
	}
}

func (w *Writer) drop(audit bool) {
	if w.dropped.Add(1); audit {
		w.lostAudit.Add(1)
	}
}

// drain writes each line by itself, so that a pipe does not mix it with another writer's.
func (w *Writer) drain(line queuedLine) {
	for more := true; more; line, more = w.next() {
		if _, err := w.out.Write(line.text); err != nil {
			w.drop(line.audit)
		}
	}
}

// next takes the line that was written off the queue, and returns the one after it.
func (w *Writer) next() (_ queuedLine, more bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queued -= len(w.queue[0].text)
	w.queue[0] = queuedLine{}
	if w.queue = w.queue[1:]; len(w.queue) > 0 {
		return w.queue[0], true
	}
	close(w.empty)
	w.queue, w.empty = nil, nil
	return queuedLine{}, false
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

// A lineWriter keeps the rest of a line that was cut short, as by a full disk, from
// spoiling the next one.
type lineWriter struct {
	out  io.Writer
	torn bool
}

func (l *lineWriter) Write(line []byte) (int, error) {
	if l.torn {
		if _, err := io.WriteString(l.out, "\n"); err != nil {
			return 0, err
		}
	}
	n, err := l.out.Write(line)
	l.torn = err != nil && n > 0
	return n, err
}
