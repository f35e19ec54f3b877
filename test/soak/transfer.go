package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/restapi"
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

// A client is how a transfer reaches a service.
type client int

const (
	plainTCP client = iota
	// connectTCP connects as `warren connect` and `warren ssh` do.
	connectTCP
	keptHTTP
	freshHTTP
	freshHTTPS
	http2
	webSocket
)

// A transfer is one exchange with a workload, by way of a gateway.
type transfer struct {
	kind
	order    exchange.Order
	workload *workload
	entry    *gateway
	// token is sent to a private HTTP service.
	token string
}

func (s *soak) newTransfer(k kind, w *workload, entry *gateway) transfer {
	protocol := crds.ProtocolHTTP
	if k.client == plainTCP || k.client == connectTCP {
		protocol = crds.ProtocolTCP
	}
	return transfer{kind: k, workload: w, entry: entry, token: entry.userToken, order: exchange.Order{
		Service: backendName(w.Name, protocol), ID: fmt.Sprint(s.seed, "-", s.orders.Add(1)),
		Up: k.up, Down: k.down, Pause: k.pause, Cut: k.cut,
	}}
}

// run returns the client's side of the exchange. The ledger has the backend's.
func (tr transfer) run(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	g, host := tr.entry, tr.workload.FlatHost(tr.service, "localhost")
	if tr.client == plainTCP || tr.client == connectTCP {
		stream, err := tr.begin(ctx)
		if err != nil {
			return err
		}
		return stream.Finish()
	}
	url := fmt.Sprint("http://", host, ":", g.HTTPPort)
	if tr.client == freshHTTPS || tr.client == http2 {
		url = fmt.Sprint("https://", host, ":", g.HTTPSPort)
	}
	var via http.RoundTripper = cmp.Or(map[client]*http.Transport{keptHTTP: g.kept, http2: g.http2}[tr.client], g.fresh)
	if tr.service == privateWeb {
		via = withToken{via, tr.token}
	}
	if tr.client == webSocket {
		return exchange.WebSocket(ctx, via, url, tr.order)
	}
	_, err := exchange.Request(ctx, via, url, tr.order)
	return err
}

// begin opens a TCP exchange, which times out when ctx ends.
func (tr transfer) begin(ctx context.Context) (*exchange.Stream, error) {
	conn, err := tr.dial(ctx)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	return exchange.Begin(conn, tr.order)
}

func (tr transfer) dial(ctx context.Context) (net.Conn, error) {
	if tr.client == plainTCP {
		return tr.entry.DialContext(ctx, "tcp", fmt.Sprint(":", tr.workload.port))
	}
	options := tunnel.ConnectOptions{ResumeTimeout: tunnel.DefaultResumeTimeout}
	c, err := tr.entry.user.Connect(ctx, tr.workload.WorkloadID(), tr.service, restapi.ConnectOptions{ConnectOptions: options})
	if err != nil {
		return nil, err
	}
	return connection{c.Data, c}, nil
}

// A connection is the data of a tunnel.Connection, which it closes as a whole.
type connection struct {
	tunnel.Conn
	whole *tunnel.Connection
}

func (c connection) Close() error {
	c.whole.Close()
	return nil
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

// attempt returns the journal's entry for a transfer that begins now.
func (tr transfer) attempt() attempt {
	a := attempt{
		what: tr.name, where: fmt.Sprint(tr.workload.Name, " by ", tr.entry.IP),
		needs: []string{tr.workload.Name, tr.entry.IP}, began: time.Now(),
	}
	if tr.workload.role != sleeping { // A command keeps its ledger to itself.
		a.order = tr.order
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
			if err := s.awaitAnswer(ctx, gateways, func(g *gateway) transfer { return s.newTransfer(k, w, g) }, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitAnswer repeats a transfer at each gateway until it ends in want. It soon gives up
// on its first tries, which a dead tunnel may swallow, and leaves later ones time for
// a slow machine.
func (s *soak) awaitAnswer(ctx context.Context, gateways []*gateway, next func(*gateway) transfer, want error) error {
	for _, g := range gateways {
		var timeout time.Duration
		var violation error
		err := poll(ctx, func() error {
			timeout = min(timeout+time.Second, rig.Timeout/6)
			tr := next(g)
			err := tr.run(ctx, timeout)
			// A change takes a moment to reach a gateway.
			if exchange.IsViolation(err) && !errors.Is(err, exchange.ErrRejected) {
				violation = err
			}
			if errors.Is(err, want) {
				return nil
			}
			return fmt.Errorf("%s of %s by %s: got %v, want %v", tr.service, tr.workload.Name, g.IP, err, want) //nolint:errorlint // The error must not count as a violation.
		})
		if err := errors.Join(err, violation); err != nil {
			return err
		}
	}
	return nil
}
