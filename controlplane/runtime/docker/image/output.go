package image

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// maxOutput is how much of a job's output is kept.
	maxOutput = 256 << 10
	// progressInterval paces progress, because each change is a write to the store.
	progressInterval = time.Second
)

// An output has a job's log, and one line that says how far the job has come.
type output struct {
	mu      sync.Mutex
	line    string
	data    []byte
	dropped int64         // bytes that came before data
	grown   chan struct{} // closed at the next write, and nil after the last
}

func newOutput() *output { return &output{grown: make(chan struct{})} }

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.data = append(o.data, p...)
	if len(o.data) > 2*maxOutput {
		extra := len(o.data) - maxOutput
		o.data, o.dropped = slices.Clone(o.data[extra:]), o.dropped+int64(extra)
	}
	close(o.grown)
	o.grown = make(chan struct{})
	return len(p), nil
}

func (o *output) printf(format string, args ...any) {
	fmt.Fprintln(o, tunnel.Printable(fmt.Sprintf(format, args...), 2000))
}

// close must follow the last write.
func (o *output) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	close(o.grown)
	o.grown = nil
}

func (o *output) setProgress(format string, args ...any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.line = tunnel.Printable(fmt.Sprintf(format, args...), 200)
}

func (o *output) progress() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.line
}

// announce calls changed for new progress, until done is closed.
func (o *output) announce(done <-chan struct{}, changed func()) {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for last := ""; ; {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		if line := o.progress(); line != last {
			last = line
			changed()
		}
	}
}

// since returns what is kept from an offset on, the offset after that, and o.grown.
func (o *output) since(offset int64) ([]byte, int64, <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.data[max(offset-o.dropped, 0):], o.dropped + int64(len(o.data)), o.grown
}

func (o *output) reader(ctx context.Context, options runtime.LogOptions) io.ReadCloser {
	ctx, cancel := context.WithCancel(ctx)
	r := &outputReader{output: o, ctx: ctx, cancel: cancel}
	r.unread, r.offset, r.grown = o.since(0)
	if !options.Follow {
		r.grown = nil
	}
	if options.TailLines != nil {
		lines := slices.Collect(bytes.Lines(r.unread))
		r.unread = bytes.Join(lines[len(lines)-int(min(max(*options.TailLines, 0), int64(len(lines)))):], nil)
	}
	return r
}

type outputReader struct {
	output *output
	ctx    context.Context
	cancel context.CancelFunc
	unread []byte
	offset int64
	grown  <-chan struct{}
}

func (r *outputReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.grown == nil {
			return 0, io.EOF
		}
		select {
		case <-r.grown:
			r.unread, r.offset, r.grown = r.output.since(r.offset)
		case <-r.ctx.Done():
			return 0, r.ctx.Err()
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *outputReader) Close() error {
	r.cancel()
	return nil
}
