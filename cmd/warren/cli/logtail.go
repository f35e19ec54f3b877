package cli

import (
	"context"
	"io"
	"time"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
)

// A logTail copies one log to standard error in the background. Its zero value has yet to start.
type logTail struct {
	open   func(ctx context.Context, follow bool) (io.ReadCloser, error)
	app    *app
	cancel context.CancelFunc
	// ended is closed when the copy has returned. Until then the copy owns shown, a count of bytes.
	ended    chan struct{}
	shown    int64
	opened   time.Time
	finished bool
}

func (t *logTail) isOpen() bool {
	select {
	case <-t.ended:
		return false
	default:
		return t.ended != nil
	}
}

// follow starts to copy the log, or starts again if the log was not there yet or has ended.
func (t *logTail) follow(a *app, agent *crds.RDEAgent, container string) {
	if t.finished || t.isOpen() || time.Since(t.opened) < time.Second/2 {
		return
	}
	t.stop()
	t.open = func(ctx context.Context, follow bool) (io.ReadCloser, error) {
		return a.client.Logs(ctx, agent.Namespace, agent.Name, restapi.LogOptions{Container: container, Follow: follow, Tail: -1})
	}
	ctx, cancel := context.WithCancel(a.ctx) //nolint:gosec // stop calls it.
	ended := make(chan struct{})
	t.app, t.cancel, t.ended, t.opened = a, cancel, ended, time.Now()
	go func() {
		defer close(ended)
		t.copy(ctx, true)
	}()
}

// copy shows what has not been shown. A log that cannot be read is no reason to fail, as the status has the result.
func (t *logTail) copy(ctx context.Context, follow bool) {
	log, err := t.open(ctx, follow)
	if err != nil {
		return
	}
	defer log.Close()
	if _, err := io.CopyN(io.Discard, log, t.shown); err == nil {
		_ = t.app.stderr.Log(io.TeeReader(log, t))
	}
}

// Write counts what is being shown.
func (t *logTail) Write(p []byte) (int, error) {
	t.shown += int64(len(p))
	return len(p), nil
}

func (t *logTail) stop() {
	if t.cancel != nil {
		t.cancel()
		<-t.ended
	}
}

// finish shows the rest of the log as it is now, because a stream that is followed does not say when it has caught up.
func (t *logTail) finish() {
	if t.stop(); t.open != nil && !t.finished {
		t.copy(t.app.ctx, false)
	}
	t.finished = true
}
