package cli

import (
	"cmp"
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// retryPause is the least time between two tries to open a log.
const retryPause = 200 * time.Millisecond

// A logTail copies one log to standard error in the background. Its zero value has yet to start.
// A log that cannot be read is no reason to fail, because the status has the result.
type logTail struct {
	app    *app
	open   func(ctx context.Context, follow bool) (io.ReadCloser, error)
	cancel context.CancelFunc
	// ended is closed when the copy has returned.
	ended    chan struct{}
	tried    time.Time
	finished bool
	// endsByItself is true for a build's log, of which the server keeps only the end.
	endsByItself bool
	shown        *byteCount
}

type byteCount struct{ atomic.Int64 }

func (c *byteCount) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

func (t *logTail) isOpen() bool {
	select {
	case <-t.ended:
		return false
	default:
		return t.ended != nil
	}
}

func (t *logTail) hasShown() bool { return t.shown != nil && t.shown.Load() > 0 }

// follow starts to copy the log, or tries again if the log was not there yet or has been cut.
func (t *logTail) follow(a *app, agent *crds.RDEAgent, container string) {
	if t.finished || t.isOpen() || t.endsByItself && t.hasShown() || time.Since(t.tried) < retryPause {
		return
	}
	t.stop()
	t.open = func(ctx context.Context, follow bool) (io.ReadCloser, error) {
		return a.client.Logs(ctx, agent.Namespace, agent.Name, restapi.LogOptions{Container: container, Follow: follow, Tail: -1})
	}
	ctx, cancel := context.WithCancel(a.ctx)
	t.app, t.cancel, t.ended, t.tried = a, cancel, make(chan struct{}), time.Now()
	t.endsByItself, t.shown = container == restapi.BuildLog, cmp.Or(t.shown, new(byteCount))
	go func() {
		defer close(t.ended)
		t.copy(ctx, true)
	}()
}

// copy shows what has not been shown.
func (t *logTail) copy(ctx context.Context, follow bool) {
	log, err := t.open(ctx, follow)
	if err != nil {
		return
	}
	defer log.Close()
	if _, err := io.CopyN(io.Discard, log, t.shown.Load()); err == nil {
		_ = t.app.stderr.Log(io.TeeReader(log, t.shown))
	}
}

func (t *logTail) stop() {
	if t.cancel != nil {
		t.cancel()
		<-t.ended
	}
}

// finish shows the rest of the log as it is now. A container's is read again for that, because a
// stream that is followed does not say when it has caught up.
func (t *logTail) finish() {
	if t.endsByItself {
		select {
		case <-t.ended:
		case <-time.After(statusLag):
		}
	}
	if t.stop(); t.open != nil && !t.finished && !t.endsByItself {
		t.copy(t.app.ctx, false)
	}
	t.finished = true
}
