package tunnel

import (
	"errors"
	"time"
)

// Credit would let a flow have megabytes on their way, which on a slow link wait for seconds in the
// buffers of sockets and proxies. So a flow has no more uncredited than the other end consumed in
// windowPeriod. That doubles each round trip until the link is full.
const (
	windowPeriod  = 400 * time.Millisecond
	minFlowWindow = 64 << 10
)

var errStale = errors.New("the datagrams have waited too long")

// A flowWindow measures how fast a flow's stream is consumed. The flow's writer owns it.
type flowWindow struct {
	written int64
	// The current period began when creditedBefore bytes had been credited. previous is the credit of the one before.
	began                    time.Time
	creditedBefore, previous int64
}

// hasRoom reports whether more may be written, while so many bytes are uncredited.
func (w *flowWindow) hasRoom(uncredited int64, now time.Time) bool {
	current := w.written - uncredited - w.creditedBefore
	if age := now.Sub(w.began); age >= windowPeriod {
		w.previous = int64(float64(current) * windowPeriod.Seconds() / age.Seconds())
		w.began, w.creditedBefore, current = now, w.creditedBefore+current, 0
	}
	return uncredited < max(minFlowWindow, w.previous, current)
}

// returnCredit credits what has been read without waiting for more, because the other end's window follows it.
func (f *Flow) returnCredit() {
	stream, s := f.stream, f.stream.session
	if stream.consumed < minCredit {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !stream.closed {
		stream.creditLocked()
	}
}

// writeStream writes records once the window has room, unless the deadline passes first.
func (f *Flow) writeStream(records []byte, deadline time.Time) error {
	stream := f.stream
	for {
		stream.session.mu.Lock()
		if stream.writable == nil {
			stream.writable = make(chan struct{}, 1)
		}
		uncredited, credited, err := int64(stream.sent), stream.writable, stream.writeErrLocked()
		stream.session.mu.Unlock()

		now := time.Now()
		switch left := deadline.Sub(now); {
		case err != nil:
			return err
		case f.window.hasRoom(uncredited, now):
			n, err := stream.Write(records)
			f.window.written += int64(n)
			return err
		case left <= 0:
			return errStale
		default:
			select {
			case <-credited:
			case <-time.After(left):
			}
		}
	}
}
