package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/tunnel"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/exchange"
)

// A kind is a sort of exchange.
type kind struct {
	name, service string
	client        client
	up, down      int
	pause         time.Duration
	cut           exchange.Cut
}

// A client is a way to reach a service.
type client int

const (
	plainTCP client = iota
	// connectTCP is the way of `warren connect` and `warren ssh`.
	connectTCP
	keptHTTP
	freshHTTP
	freshHTTPS
	http2
	webSocket
)

// A visit is one exchange with a workload, by way of a gateway.
type visit struct {
	kind
	order    exchange.Order
	workload *workload
	entry    *gateway
	// token is sent to a private HTTP service.
	token string
}

func (s *soak) newVisit(k kind, w *workload, entry *gateway) visit {
	protocol := crds.ProtocolHTTP
	if k.client == plainTCP || k.client == connectTCP {
		protocol = crds.ProtocolTCP
	}
	return visit{kind: k, workload: w, entry: entry, token: entry.userToken, order: exchange.Order{
		Service: backendName(w.Name, protocol), ID: fmt.Sprint(s.seed, "-", s.orders.Add(1)),
		Up: k.up, Down: k.down, Pause: k.pause, Cut: k.cut,
	}}
}

// make returns the client's side of the exchange. The ledger has the backend's.
func (v visit) make(ctx context.Context, timeout time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	g, host := v.entry, v.workload.FlatHost(v.service, "localhost")
	plain, secure := fmt.Sprint("http://", host, ":", g.HTTPPort), fmt.Sprint("https://", host, ":", g.HTTPSPort)
	switch v.client {
	case plainTCP, connectTCP:
		var stream *exchange.Stream
		if stream, err = v.begin(ctx); err == nil {
			err = stream.Finish()
		}
	case keptHTTP:
		_, err = exchange.Request(ctx, v.over(g.kept), plain, v.order)
	case freshHTTP:
		_, err = exchange.Request(ctx, v.over(g.fresh), plain, v.order)
	case freshHTTPS:
		_, err = exchange.Request(ctx, v.over(g.fresh), secure, v.order)
	case http2:
		_, err = exchange.Request(ctx, v.over(g.http2), secure, v.order)
	case webSocket:
		err = exchange.WebSocket(ctx, v.over(g.fresh), plain, v.order)
	}
	return err
}

// begin opens a TCP exchange, which times out when ctx ends.
func (v visit) begin(ctx context.Context) (*exchange.Stream, error) {
	conn, err := v.dial(ctx)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	return exchange.Begin(conn, v.order)
}

func (v visit) dial(ctx context.Context) (net.Conn, error) {
	if v.client == plainTCP {
		return v.entry.DialContext(ctx, "tcp", fmt.Sprint(":", v.workload.port))
	}
	c, err := v.entry.user.Connect(ctx, v.workload.WorkloadID(), v.service, func(string) {})
	if err != nil {
		return nil, err
	}
	return connection{c.Data, c}, nil
}

// A connection is the data of a tunnel.Connection, which it closes as a whole.
type connection struct {
	*tunnel.Stream
	whole *tunnel.Connection
}

func (c connection) Close() error {
	c.whole.Close()
	return nil
}

func (v visit) over(t *http.Transport) http.RoundTripper {
	if v.service == privateWeb {
		return withToken{t, v.token}
	}
	return t
}

type withToken struct {
	next  http.RoundTripper
	token string
}

func (t withToken) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Warren-Token", t.token)
	return t.next.RoundTrip(r)
}

// attempt returns the journal's entry for a visit that begins now.
func (v visit) attempt() attempt {
	a := attempt{
		what: v.name, where: fmt.Sprint(v.workload.Name, " by ", v.entry.IP),
		needs: []string{v.workload.Name, v.entry.IP}, began: time.Now(),
	}
	if v.workload.role != sleepy { // A command keeps its ledger to itself.
		a.order = v.order
	}
	return a
}

// Probes show that both protocols work.
var (
	tcpProbe  = kind{service: tcp, client: plainTCP, up: 64, down: 64}
	httpProbe = kind{service: web, client: freshHTTP, up: 64, down: 64}
)

// awaitService waits until each workload has answered at each gateway.
func (s *soak) awaitService(ctx context.Context, gateways []*gateway, workloads ...*workload) error {
	for _, w := range workloads {
		for _, k := range []kind{tcpProbe, httpProbe} {
			if err := s.awaitAnswer(ctx, gateways, func(g *gateway) visit { return s.newVisit(k, w, g) }, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitAnswer repeats a visit at each gateway until it ends in want. It soon gives up
// on its first tries, which a dead tunnel may swallow, and leaves later ones time for
// a slow machine.
func (s *soak) awaitAnswer(ctx context.Context, gateways []*gateway, next func(*gateway) visit, want error) error {
	for _, g := range gateways {
		var timeout time.Duration
		var harm error
		err := poll(ctx, func() error {
			timeout = min(timeout+time.Second, rig.Timeout/6)
			v := next(g)
			err := v.make(ctx, timeout)
			// A change takes a moment to reach a gateway.
			if exchange.IsViolation(err) && !errors.Is(err, exchange.ErrRejected) {
				harm = err
			}
			if errors.Is(err, want) {
				return nil
			}
			return fmt.Errorf("%s of %s by %s: got %v, want %v", v.service, v.workload.Name, g.IP, err, want) //nolint:errorlint // It is no harm.
		})
		if err := errors.Join(err, harm); err != nil {
			return err
		}
	}
	return nil
}
