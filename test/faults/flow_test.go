//go:build e2e && linux

package faults

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/exchange"
)

// An entry is where clients connect.
type entry struct {
	ip      string
	haproxy bool
}

// An exchangeKind gives the protocol, sizes and timing of an exchange.
type exchangeKind struct {
	name, service string
	up, down      int
	pause         time.Duration
	// The rest is for HTTP.
	fresh, secure, http2 bool
}

var (
	get           = exchangeKind{name: "GET", service: "web", down: 20 << 10}
	freshGet      = exchangeKind{name: "GET on a new connection", service: "api", down: 1 << 10, fresh: true}
	keepAlivePost = exchangeKind{name: "POST", service: "api", up: 20 << 10, down: 100, secure: true}
	freshPost     = exchangeKind{name: "POST on a new connection", service: "web", up: 1 << 10, down: 100, fresh: true}
	http2Post     = exchangeKind{name: "POST over HTTP/2", service: "web", up: 4 << 10, down: 4 << 10, secure: true, http2: true}
	download      = exchangeKind{name: "slow GET", service: "web", down: 4 * exchange.ChunkSize, pause: 400 * time.Millisecond}
	echo          = exchangeKind{name: "TCP echo", service: "echo", up: 64}
	// It is half-closed for half of its time.
	longStream = exchangeKind{name: "TCP stream", service: "bulk", up: 3 * exchange.ChunkSize, down: 3 * exchange.ChunkSize, pause: 400 * time.Millisecond}
	// This one is larger than any window that a stream starts with.
	burst = exchangeKind{name: "TCP burst", service: "bulk", up: 1 << 20, down: 1 << 20}
)

// A flow makes exchanges of one kind with one workload, one after another.
type flow struct {
	exchangeKind
	entry    entry
	workload *workload

	site      *site
	from      *netlab.Host
	transport *http.Transport
}

func (s *site) flow(k exchangeKind, e entry, w *workload) *flow {
	f := &flow{exchangeKind: k, entry: e, workload: w, site: s, from: s.client}
	f.transport = &http.Transport{
		DialContext: f.dial, TLSClientConfig: s.tls.Clone(), DisableCompression: true,
		DisableKeepAlives: k.fresh, ForceAttemptHTTP2: k.http2,
	}
	return f
}

func (f *flow) String() string {
	via := f.entry.ip
	if f.entry.haproxy {
		via = "HAProxy"
	}
	return fmt.Sprintf("%s to %s by %s", f.name, f.workload.name, via)
}

// dial goes to the flow's entry, whatever the host in addr.
func (f *flow) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	_, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	return f.from.DialContext(ctx, "tcp", net.JoinHostPort(f.entry.ip, port))
}

func (f *flow) order() exchange.Order {
	return exchange.Order{Service: f.workload.name + "/" + f.service, ID: rand.Text(), Up: f.up, Down: f.down, Pause: f.pause}
}

// exchange returns the client's side only. The ledger has the backend's.
func (f *flow) exchange(ctx context.Context, o exchange.Order) error {
	if f.workload.status.Service(f.service).Port == 0 {
		_, err := exchange.Request(ctx, f.transport, f.workload.url(f.service, f.secure), o)
		return err
	}
	s, err := f.begin(ctx, o)
	if err == nil {
		err = s.Finish()
	}
	return f.allowHAProxyTruncation(err)
}

func (f *flow) begin(ctx context.Context, o exchange.Order) (*exchange.Stream, error) {
	conn, err := f.dial(ctx, "tcp", fmt.Sprint(":", f.workload.status.Service(f.service).Port))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	return exchange.Begin(conn, o)
}

// allowHAProxyTruncation turns a truncated TCP stream through HAProxy into an ordinary failure,
// because HAProxy turns every reset into a clean close. For flows that go straight to a gateway,
// truncation remains a violation.
func (f *flow) allowHAProxyTruncation(err error) error {
	if f.entry.haproxy && errors.Is(err, exchange.ErrTruncated) {
		return errors.New("HAProxy closed the stream early")
	}
	return err
}

// once makes one exchange, and verifies both sides of it.
func (f *flow) once(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer f.transport.CloseIdleConnections()
	o := f.order()
	if err := f.site.ledger.Verify(o, f.exchange(ctx, o)); err != nil {
		return fmt.Errorf("%v: %w", f, err)
	}
	return nil
}

// awaitService waits until each workload has answered at each entry.
func (s *site) awaitService(t *testing.T, entries []entry, workloads ...*workload) {
	t.Helper()
	var probes errgroup.Group
	for _, w := range workloads {
		for _, e := range entries {
			for _, k := range []exchangeKind{echo, freshPost} {
				probes.Go(func() error { return s.flow(k, e, w).await(t) })
			}
		}
	}
	if err := probes.Wait(); err != nil {
		t.Fatal("waiting for service: ", err)
	}
}

// await retries until an exchange succeeds. The first attempts have short timeouts, because a
// partition may swallow them. Later ones allow for a slow machine.
func (f *flow) await(t *testing.T) error {
	timeout := time.Second
	return rig.Poll(rig.Timeout, func() error {
		timeout = min(timeout+time.Second, 15*time.Second)
		err := f.once(t.Context(), timeout)
		// A new workload may be unknown for a moment.
		if exchange.IsViolation(err) && !errors.Is(err, exchange.ErrRejected) {
			t.Error(err)
		}
		return err
	})
}

// An openStream has reached its backend, and sends its content only when finish is called.
type openStream struct {
	flow   *flow
	stream *exchange.Stream
}

// openStreams opens a stream to each workload at each entry.
func (s *site) openStreams(t *testing.T, entries []entry, workloads ...*workload) (streams []openStream) {
	t.Helper()
	for _, w := range workloads {
		for _, e := range entries {
			f := s.flow(burst, e, w)
			stream := must.Get(f.begin(t.Context(), f.order()))(t)
			t.Cleanup(stream.Abort)
			streams = append(streams, openStream{f, stream})
		}
	}
	return streams
}

func (h openStream) finish() error {
	_ = h.stream.Conn.SetDeadline(time.Now().Add(rig.Timeout))
	return h.flow.site.ledger.Verify(h.stream.Order, exchange.MarkTimeout(h.flow.allowHAProxyTruncation(h.stream.Finish())))
}

func wantIntact(t *testing.T, streams []openStream) {
	t.Helper()
	for _, h := range streams {
		if err := h.finish(); err != nil {
			t.Errorf("open %v: %v", h.flow, err)
		}
	}
}

func wantAborted(t *testing.T, streams []openStream) {
	t.Helper()
	for _, h := range streams {
		if err := h.finish(); err == nil || exchange.IsViolation(err) {
			t.Errorf("open %v: got %v, want a plain failure", h.flow, err)
		}
	}
}
