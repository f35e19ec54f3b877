package outage

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/test/rig"
)

const (
	chunkSize = 1000
	// Shorter pauses are not recorded, which bounds the memory of a Flow that runs for long.
	minPause = time.Millisecond
)

// A Sender is one direction of a connection.
type Sender interface {
	io.Writer
	CloseWrite() error
}

// A Flow sends a chunk at each interval, and checks every byte where it comes out.
type Flow struct {
	name           string
	burst          atomic.Int64 // what the next write adds to its chunk
	sent, received atomic.Int64
	stop           func()
	// ended is closed once err is set. Only the reader sets it.
	ended chan struct{}
	err   error
	// wrote gets the writer's result.
	wrote chan error

	mu     sync.Mutex
	pauses []pause
}

type pause struct{ from, to time.Time }

// StartFlow returns a flow whose goroutines end at Finish, or when w and r fail.
func StartFlow(name string, w Sender, r io.Reader, interval time.Duration) *Flow {
	stopped := make(chan struct{})
	f := &Flow{name: name, stop: sync.OnceFunc(func() { close(stopped) }), ended: make(chan struct{}), wrote: make(chan error, 1)}
	go func() { f.wrote <- f.send(w, interval, stopped) }()
	go func() {
		defer close(f.ended)
		f.err = f.receive(r)
	}()
	return f
}

func (f *Flow) String() string { return f.name }

func (f *Flow) content() *rand.ChaCha8 { return rand.NewChaCha8(sha256.Sum256([]byte(f.name))) }

func (f *Flow) send(w Sender, interval time.Duration, stopped <-chan struct{}) error {
	for content := f.content(); ; {
		size := chunkSize + f.burst.Swap(0)
		f.sent.Add(size)
		if _, err := io.CopyN(w, content, size); err != nil {
			return err
		}
		select {
		case <-stopped:
			return w.CloseWrite()
		case <-time.After(interval):
		}
	}
}

// receive returns io.EOF at a clean end.
func (f *Flow) receive(r io.Reader) error {
	got, want := make([]byte, 32<<10), make([]byte, 32<<10)
	for content, last := f.content(), time.Now(); ; {
		n, err := r.Read(got)
		_, _ = content.Read(want[:n]) // It never fails.
		if !bytes.Equal(got[:n], want[:n]) {
			return fmt.Errorf("wrong content in %d bytes", n)
		}
		now := time.Now()
		if now.Sub(last) >= minPause {
			f.mu.Lock()
			f.pauses = append(f.pauses, pause{last, now})
			f.mu.Unlock()
		}
		last = now
		f.received.Add(int64(n))
		if err != nil {
			return err
		}
	}
}

// Burst has the flow send more at its next turn.
func (f *Flow) Burst(size int64) { f.burst.Add(size) }

// Check waits for a byte that is sent after the call.
func (f *Flow) Check() error {
	before := f.sent.Load()
	for timeout := time.After(rig.Timeout); f.received.Load() <= before; {
		select {
		case <-f.ended:
			return f.describe(f.err)
		case <-timeout:
			return f.describe(errors.New("it has stalled"))
		case <-time.After(40 * time.Millisecond):
		}
	}
	return nil
}

// Finish half-closes the flow, and requires a clean end exactly after its last byte.
func (f *Flow) Finish() error {
	f.stop()
	select {
	case <-f.ended:
	case <-time.After(rig.Timeout):
		return f.describe(errors.New("its end has not arrived"))
	}
	if f.err != io.EOF { //nolint:errorlint // One that is wrapped is a cut.
		return f.describe(f.err)
	} else if f.received.Load() != f.sent.Load() {
		return f.describe(errors.New("it ended cleanly, but early"))
	} else if err := <-f.wrote; err != nil {
		return f.describe(err)
	}
	return nil
}

func (f *Flow) describe(err error) error {
	return fmt.Errorf("%s, after %d of %d bytes: %w", f.name, f.received.Load(), f.sent.Load(), err)
}

// LongestPause returns the longest time after since in which nothing arrived. Call Check first.
func (f *Flow) LongestPause(since time.Time) (longest time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, p := range f.pauses {
		longest = max(longest, min(p.to.Sub(p.from), p.to.Sub(since)))
	}
	return longest
}
