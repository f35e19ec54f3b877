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

// A kind is a sort of exchange.
type kind struct {
	name, service string
	up, down      int
	pause         time.Duration
	// The rest is for HTTP.
	fresh, secure, http2 bool
}

var (
	get       = kind{name: "GET", service: "web", down: 20 << 10}
	freshGet  = kind{name: "GET on a new connection", service: "api", down: 1 << 10, fresh: true}
	keptPost  = kind{name: "POST", service: "api", up: 20 << 10, down: 100, secure: true}
	freshPost = kind{name: "POST on a new connection", service: "web", up: 1 << 10, down: 100, fresh: true}
	http2Post = kind{name: "POST over HTTP/2", service: "web", up: 4 << 10, down: 4 << 10, secure: true, http2: true}
	download  = kind{name: "slow GET", service: "web", down: 4 * exchange.ChunkSize, pause: 400 * time.Millisecond}
	echo      = kind{name: "TCP echo", service: "echo", up: 64}
	// It is half-closed for half of its time.
	longStream = kind{name: "TCP stream", service: "bulk", up: 3 * exchange.ChunkSize, down: 3 * exchange.ChunkSize, pause: 400 * time.Millisecond}
	// This one is larger than any window that a stream starts with.
	burst = kind{name: "TCP burst", service: "bulk", up: 1 << 20, down: 1 << 20}
)

// A lane makes exchanges of one kind with one workload, one after another.
type lane struct {
	kind
	entry    entry
	workload *workload

	site      *site
	from      *netlab.Host
	transport *http.Transport
}

func (s *site) lane(k kind, e entry, w *workload) *lane {
	l := &lane{kind: k, entry: e, workload: w, site: s, from: s.client}
	l.transport = &http.Transport{
		DialContext: l.dial, TLSClientConfig: s.tls.Clone(), DisableCompression: true,
		DisableKeepAlives: k.fresh, ForceAttemptHTTP2: k.http2,
	}
	return l
}

func (l *lane) String() string {
	via := l.entry.ip
	if l.entry.haproxy {
		via = "HAProxy"
	}
	return fmt.Sprintf("%s to %s by %s", l.name, l.workload.name, via)
}

// dial goes to the lane's entry, whatever the host in addr.
func (l *lane) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	_, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	return l.from.DialContext(ctx, "tcp", net.JoinHostPort(l.entry.ip, port))
}

func (l *lane) order() exchange.Order {
	return exchange.Order{Service: l.workload.name + "/" + l.service, ID: rand.Text(), Up: l.up, Down: l.down, Pause: l.pause}
}

// exchange returns the client's side only. The ledger has the backend's.
func (l *lane) exchange(ctx context.Context, o exchange.Order) error {
	if l.workload.status.Service(l.service).Port == 0 {
		_, err := exchange.Request(ctx, l.transport, l.workload.url(l.service, l.secure), o)
		return err
	}
	s, err := l.begin(ctx, o)
	if err == nil {
		err = s.Finish()
	}
	return l.unmask(err)
}

func (l *lane) begin(ctx context.Context, o exchange.Order) (*exchange.Stream, error) {
	conn, err := l.dial(ctx, "tcp", fmt.Sprint(":", l.workload.status.Service(l.service).Port))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	return exchange.Begin(conn, o)
}

// unmask makes a plain failure of an early end of TCP through HAProxy, which turns
// every reset into that. The lanes that go straight to gateways get no such excuse.
func (l *lane) unmask(err error) error {
	if l.entry.haproxy && errors.Is(err, exchange.ErrTruncated) {
		return errors.New("HAProxy closed the stream early")
	}
	return err
}

// once makes one exchange, and judges both sides of it.
func (l *lane) once(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer l.transport.CloseIdleConnections()
	o := l.order()
	if err := l.site.ledger.Verify(o, l.exchange(ctx, o)); err != nil {
		return fmt.Errorf("%v: %w", l, err)
	}
	return nil
}

// awaitService waits until each workload has answered at each entry.
func (s *site) awaitService(t *testing.T, entries []entry, workloads ...*workload) {
	t.Helper()
	var probes errgroup.Group
	for _, w := range workloads {
		for _, e := range entries {
			for _, k := range []kind{echo, freshPost} {
				probes.Go(func() error { return s.lane(k, e, w).await(t) })
			}
		}
	}
	if err := probes.Wait(); err != nil {
		t.Fatal("waiting for service: ", err)
	}
}

// await soon gives up on its first tries, which may be lost in a partition, and
// leaves later ones time for a slow machine.
func (l *lane) await(t *testing.T) error {
	timeout := time.Second
	return rig.Poll(rig.Timeout, func() error {
		timeout = min(timeout+time.Second, 15*time.Second)
		err := l.once(t.Context(), timeout)
		// A new workload may be unknown for a moment.
		if exchange.IsViolation(err) && !errors.Is(err, exchange.ErrRejected) {
			t.Error(err)
		}
		return err
	})
}

// A held stream has reached its backend, and carries its content only when told.
type held struct {
	lane   *lane
	stream *exchange.Stream
}

// hold opens a stream to each workload at each entry.
func (s *site) hold(t *testing.T, entries []entry, workloads ...*workload) (streams []held) {
	t.Helper()
	for _, w := range workloads {
		for _, e := range entries {
			l := s.lane(burst, e, w)
			stream := must.Get(l.begin(t.Context(), l.order()))(t)
			t.Cleanup(stream.Abort)
			streams = append(streams, held{l, stream})
		}
	}
	return streams
}

func (h held) finish() error {
	_ = h.stream.Conn.SetDeadline(time.Now().Add(rig.Timeout))
	return h.lane.site.ledger.Verify(h.stream.Order, exchange.MarkTimeout(h.lane.unmask(h.stream.Finish())))
}

func wantWhole(t *testing.T, streams []held) {
	t.Helper()
	for _, h := range streams {
		if err := h.finish(); err != nil {
			t.Errorf("open %v: %v", h.lane, err)
		}
	}
}

func wantCut(t *testing.T, streams []held) {
	t.Helper()
	for _, h := range streams {
		if err := h.finish(); err == nil || exchange.IsViolation(err) {
			t.Errorf("open %v: got %v, want a plain failure", h.lane, err)
		}
	}
}
