package simulation

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren-rde/warren/internal/tunnel"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first world to simulate")
	seeds     = flag.Uint64("seeds", 1000, "how many worlds to simulate")
)

// A world is one connection from an opener to an agent. Each path has links and gateways of its own.
type world struct {
	table    *tunnel.ResumeTable
	gateways int
	// faultyPaths is how many paths may have faults.
	faultyPaths int

	up, down script
	// abortAfter, if not negative, is how many bytes the service reads before it aborts.
	abortAfter int
	// leavesEarly has the client close as soon as it has written, without reading.
	leavesEarly bool

	mu       sync.Mutex
	random   *rand.Rand
	paths    int
	sessions []*tunnel.Session

	failedToStart bool

	served  atomic.Int32
	service chan outcome
	held    atomic.Int32 // paths that the agent has not released
	running sync.WaitGroup
}

// A script is what one end writes.
type script struct {
	data []byte
	// piece is the size of each write, and pause the time after it and after each read.
	piece int
	pause time.Duration
	// readFirst has the end wait for the other's half-close.
	readFirst bool
}

type outcome struct {
	read []byte
	err  error
}

func newWorld(seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // A seed must repeat its world.
	w := &world{
		table: tunnel.NewResumeTable(slog.New(slog.DiscardHandler)), random: random, service: make(chan outcome, 16),
		gateways: random.IntN(3), faultyPaths: 1 + random.IntN(8), abortAfter: -1,
	}
	for _, s := range []*script{&w.up, &w.down} {
		s.data = make([]byte, random.IntN(1<<random.IntN(20)))
		for i := range s.data {
			s.data[i] = byte(random.Uint32())
		}
		s.piece = 1 + len(s.data)/(1+random.IntN(40))
		s.pause = time.Duration(random.IntN(3)) * time.Duration(random.IntN(300)) * time.Millisecond
	}
	switch random.IntN(8) {
	case 0, 1:
		w.up.readFirst = true
	case 2, 3:
		w.down.readFirst = true
	case 4:
		w.abortAfter = random.IntN(1 + len(w.up.data))
	case 5, 6:
		w.leavesEarly = true
	}
	return w
}

// nextFault needs mu. A fault comes at any byte: in a header, in the data, or among the last signals.
func (w *world) nextFault(size int) *fault {
	if w.paths > w.faultyPaths || w.random.IntN(1+w.gateways) > 0 {
		return nil
	}
	f := &fault{after: []int{w.random.IntN(200), w.random.IntN(size + 400), size + w.random.IntN(300)}[w.random.IntN(3)]}
	switch w.random.IntN(3) {
	case 0:
		f.stall = time.Duration(1+w.random.IntN(40_000)) * time.Millisecond // The path may come back after it was given up.
	case 1:
		f.halfOpen = true
	}
	return f
}

// openPath builds a path, and sends a request on it.
func (w *world) openPath(ctx context.Context, request tunnel.ResumeRequest) (*tunnel.Stream, error) {
	w.mu.Lock()
	w.paths++
	var near, far []*tunnel.Session
	for range w.gateways + 1 {
		a, b := newLink(time.Duration(w.random.IntN(20))*time.Millisecond, w.nextFault(len(w.up.data)), w.nextFault(len(w.down.data)))
		near, far = append(near, tunnel.NewMeshSession(a, tunnel.Opener)), append(far, tunnel.NewMeshSession(b, tunnel.Acceptor))
	}
	w.sessions = append(append(w.sessions, near...), far...)
	if w.paths <= w.faultyPaths && w.random.IntN(4) == 0 {
		// Both ends give the path up at about the same time.
		at := time.Duration(w.random.IntN(2000)) * time.Millisecond
		time.AfterFunc(at, near[0].DetachPaths)
		time.AfterFunc(at+time.Duration(w.random.IntN(3))*time.Millisecond, far[w.gateways].DetachPaths)
	}
	w.mu.Unlock()

	for i := range w.gateways {
		w.running.Go(func() { runGateway(far[i], near[i+1]) })
	}
	w.running.Go(func() { w.runAgent(far[w.gateways]) })
	path, err := near[0].Open(ctx, "service")
	if err != nil {
		return nil, tunnel.ErrLost
	}
	_ = path.WriteRequest(request)
	return path, nil
}

func runGateway(from, to *tunnel.Session) {
	in, err := from.Accept()
	if err != nil {
		return
	}
	defer in.Abort(tunnel.UpstreamLost)
	name, nameErr := in.ReadName()
	request, err := in.ReadRequest()
	if nameErr != nil || err != nil {
		return
	}
	if out, err := to.Open(context.Background(), name+" by a gateway"); err == nil {
		_ = out.WriteRequest(request)
		_, _, _ = tunnel.Relay(context.Background(), in, out)
	}
}

func (w *world) runAgent(session *tunnel.Session) {
	path, err := session.Accept()
	if err != nil {
		return
	}
	if _, err := path.ReadName(); err != nil {
		path.Abort(tunnel.UpstreamLost)
		return
	}
	w.held.Add(1)
	conn := w.table.Accept(path, "service", func() { w.held.Add(-1) })
	if conn == nil {
		return
	}
	w.served.Add(1)
	if w.leavesEarly {
		go func() { _, _ = conn.Write(w.down.data) }() // It fails once the client has closed.
		read, err := io.ReadAll(conn)
		conn.Close()
		w.service <- outcome{read, err}
		return
	}
	if w.abortAfter < 0 {
		w.service <- w.down.play(conn)
		return
	}
	read, err := io.ReadAll(io.LimitReader(conn, int64(w.abortAfter)))
	conn.Abort(tunnel.Aborted)
	w.service <- outcome{read, err}
}

// play writes the script and half-closes, reads to the end, and closes.
func (s script) play(conn *tunnel.Resumable) outcome {
	defer conn.Close()
	var read bytes.Buffer
	readErr := make(chan error, 1)
	go func() {
		_, err := io.CopyBuffer(delayedWriter{&read, s.pause}, conn, make([]byte, 32<<10))
		readErr <- err
	}()
	if s.readFirst {
		readErr <- <-readErr
	}
	_, err := io.CopyBuffer(delayedWriter{conn, s.pause}, struct{ io.Reader }{bytes.NewReader(s.data)}, make([]byte, s.piece))
	err = errors.Join(err, conn.CloseWrite(), <-readErr)
	return outcome{read.Bytes(), err}
}

func (w *world) run() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	defer w.stop()
	request := tunnel.NewResumeRequest(20 * time.Minute)
	first, err := w.openPath(ctx, request)
	if err != nil {
		return nil // The connection was never made.
	}
	began := time.Now()
	conn := tunnel.OpenResumable(ctx, first, tunnel.ResumeConfig{Request: request, Timeout: 10 * time.Minute, Redial: w.openPath})
	context.AfterFunc(ctx, func() { conn.Abort(tunnel.Aborted) })
	var client outcome
	if w.leavesEarly {
		_, client.err = conn.Write(w.up.data)
		conn.Close()
	} else {
		client = w.up.play(conn)
	}
	if err := conn.Wait(ctx); err != nil {
		return fmt.Errorf("the client hangs after %d bytes: %w", len(client.read), err)
	}
	// If no request arrives in a minute, or before the client has left, the connection is never made.
	neverMade := w.served.Load() == 0 && errors.Is(conn.PeerErr(), tunnel.UnknownConnection)
	if neverMade && (w.leavesEarly || client.err != nil && time.Since(began) > time.Minute) {
		w.failedToStart = !w.leavesEarly
		return nil
	}

	time.Sleep(time.Minute) // Stale paths come back.
	w.closeSessions()
	time.Sleep(25 * time.Minute) // If the last Close was lost, the agent waits for its timeout.
	if n := w.served.Load(); n != 1 || w.table.Len() > 0 || w.held.Load() > 0 {
		return fmt.Errorf("the agent served %d connections, and still has %d, and %d paths", n, w.table.Len(), w.held.Load())
	}
	service := <-w.service
	// The start can fail, with an error: a request that was given up arrives late, or nothing follows one for 40 s.
	late := w.leavesEarly && errors.Is(conn.PeerErr(), tunnel.UnknownConnection) && bytes.HasPrefix(w.up.data, service.read)
	unconfirmed := errors.Is(conn.PeerErr(), tunnel.ResumeExpired) && len(service.read) == 0 && (w.leavesEarly || client.err != nil)
	if service.err != nil && (late || unconfirmed) {
		w.failedToStart = true
		return nil
	}
	if w.abortAfter >= 0 {
		// The agent's last Close can be lost, but an abort must never look clean.
		if client.err == nil || service.err != nil || !bytes.Equal(service.read, w.up.data[:w.abortAfter]) {
			return fmt.Errorf("after an abort the client got %w, and the service %d bytes and %w", client.err, len(service.read), service.err)
		}
		return nil
	}
	switch {
	case w.leavesEarly:
		if client.err != nil || service.err != nil || !bytes.Equal(service.read, w.up.data) {
			return fmt.Errorf("the client left with %w, and the service got %d bytes of %d and %w", client.err, len(service.read), len(w.up.data), service.err)
		}
	case client.err != nil || service.err != nil || !strings.Contains(conn.PeerErr().Error(), "closed the connection"):
		return fmt.Errorf("the client got %w and then %w, and the service %w", client.err, conn.PeerErr(), service.err)
	case !bytes.Equal(client.read, w.down.data) || !bytes.Equal(service.read, w.up.data):
		return fmt.Errorf("the client read %d bytes of %d, and the service %d of %d, or other ones", len(client.read), len(w.down.data), len(service.read), len(w.up.data))
	}
	return nil
}

func (w *world) stop() {
	w.table.Close()
	w.closeSessions()
	w.running.Wait()
}

func (w *world) closeSessions() {
	w.mu.Lock()
	sessions := w.sessions
	w.mu.Unlock()
	for _, s := range sessions {
		s.Close()
	}
}

func TestNoByteIsLostOrRepeated(t *testing.T) {
	// Two collections empty yamux's pool of the timers of an earlier run, which belong to another fake clock.
	runtime.GC()
	runtime.GC()
	synctest.Test(t, func(t *testing.T) {
		paths, failedToStart := 0, 0
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			w := newWorld(seed)
			if err := w.run(); err != nil {
				t.Errorf("-seed %d, with %d gateways and %d paths: %v", seed, w.gateways, w.paths, err)
			}
			if paths += w.paths; w.failedToStart {
				failedToStart++
			}
		}
		t.Logf("%d connections took %d paths, and %d failed to start", *seeds, paths, failedToStart)
		if *seeds >= 100 && (paths < 2*int(*seeds) || failedToStart > int(*seeds)/50) {
			t.Error("too few connections were resumed")
		}
		time.Sleep(time.Hour) // Stalled links end.
	})
}
