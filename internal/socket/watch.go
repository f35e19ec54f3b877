package socket

import (
	"sync"
	"time"
)

const watchInterval = time.Second

// A Watch looks for the failure of a connection that nothing may be reading or writing.
type Watch struct {
	conn *Conn

	mu        sync.Mutex
	timer     *time.Timer
	onFailure func() // nil while stopped
}

// OnFailure has f called once, within a second after the connection breaks, as by the peer's
// reset. A peer that has only ended its data has not failed, because it may still be waiting for
// an answer. A Conn has one Watch, which must be stopped before it is used again.
func (c *Conn) OnFailure(f func()) *Watch {
	w := &c.watch
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onFailure = f
	if w.timer == nil {
		w.conn, w.timer = c, time.AfterFunc(watchInterval, w.check)
	} else {
		w.timer.Reset(watchInterval)
	}
	return w
}

func (w *Watch) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.onFailure == nil {
		return
	}
	if failed, _ := w.conn.Failed(); failed {
		w.onFailure()
	} else {
		w.timer.Reset(watchInterval)
	}
}

// Stop ends the watch. Once it has returned, f is not running and will not be called.
func (w *Watch) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.onFailure = nil
}
