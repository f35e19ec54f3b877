package httpproxy

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/warren-rde/warren/dataplane/listen"
	"github.com/warren-rde/warren/dataplane/proxy"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/dataplane/sessions"
)

const (
	// maxIdleConns covers the bursts of a busy service.
	maxIdleConns = 256
	// Some apps close an idle connection after 2 s. The gateway closes it well before, so that
	// no request meets that close on its way. A new stream costs no round trip.
	idleConnTimeout = time.Second
	// maxRemotePoolAge lets another gateway finish draining even if there is no control plane
	// to say that its agent has moved.
	maxRemotePoolAge  = 2 * time.Second
	maxResponseHeader = 256 << 10
)

// pools has the current pool for each of one workload's services.
type pools struct {
	workers *sync.WaitGroup

	mu    sync.Mutex
	byKey map[poolKey]*pool
}

type poolKey struct {
	service string
	h2c     bool
}

// NewPools returns the pools for a new workload.
func (p *Proxy) NewPools() proxy.Pools { return &pools{workers: &p.Workers} }

// get returns the current pool for key. The caller releases it.
func (ps *pools) get(workload *sessions.Workload, key poolKey) *pool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.byKey[key]; p != nil {
		if workload.IsLocal() || time.Since(p.created) < maxRemotePoolAge {
			return p
		}
		ps.retire(key)
	}
	if ps.byKey == nil {
		ps.byKey = map[poolKey]*pool{}
	}
	p := newPool(workload, key)
	ps.byKey[key] = p
	return p
}

// RetireAll closes the idle connections, and has the others close after their requests.
// It does not block.
func (ps *pools) RetireAll() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for key := range ps.byKey {
		ps.retire(key)
	}
}

// RetireChanged is RetireAll for the services whose ports differ between two policies.
func (ps *pools) RetireChanged(old, next *route.Policy) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for key := range ps.byKey {
		if old.Port(key.service) != next.Port(key.service) {
			ps.retire(key)
		}
	}
}

// retire leaves a pool to the requests that are using it. The caller holds mu.
func (ps *pools) retire(key poolKey) {
	p := ps.byKey[key]
	delete(ps.byKey, key)
	p.mu.Lock()
	p.retired = true
	p.mu.Unlock()
	// Closing a stream can wait for the tunnel.
	ps.workers.Go(func() {
		p.sweep()
		p.release()
	})
}

// A pool is the backend for one service. It keeps connections to that for reuse.
type pool struct {
	workload *sessions.Workload
	service  string
	created  time.Time
	h2c      *http.Transport // nil for HTTP/1.1

	mu      sync.Mutex
	idle    []*backendConn // the oldest first
	sweeper *time.Timer
	retired bool
}

func newPool(workload *sessions.Workload, key poolKey) *pool {
	p := &pool{workload: workload, service: key.service, created: time.Now()}
	if key.h2c {
		p.h2c = newTransport(func(ctx context.Context, _, _ string) (net.Conn, error) {
			return workload.Open(ctx, key.service, netip.Addr{})
		})
		p.h2c.Protocols = new(http.Protocols)
		p.h2c.Protocols.SetUnencryptedHTTP2(true)
		p.h2c.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: listen.H2StreamWindow}
	}
	return p
}

// roundTrip repeats a request only if it is idempotent and the app closed an idle
// connection just as the request set out, and then only once.
func (p *pool) roundTrip(x *exchange, r *http.Request) (*http.Response, error) {
	if p.h2c != nil {
		return roundTripOn(p.h2c, x, r)
	}
	t := &http1RoundTrip{pool: p, exchange: x}
	if conn := p.takeIdle(); conn != nil {
		resp, err := t.run(conn, r)
		if err == nil || t.answered || !conn.stream.EndedCleanly() || !isIdempotent(r) || r.Context().Err() != nil {
			return resp, err
		}
	}
	stream, err := p.workload.Open(r.Context(), p.service, netip.Addr{})
	if err != nil {
		return nil, err
	}
	return t.run(newBackendConn(stream), r)
}

func isIdempotent(r *http.Request) bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return r.Body == nil
	}
	return r.Body == nil && (r.Header["Idempotency-Key"] != nil || r.Header["X-Idempotency-Key"] != nil)
}

// takeIdle returns the most recently used connection on which the app has since neither
// written nor closed, or nil.
func (p *pool) takeIdle() *backendConn {
	for {
		p.mu.Lock()
		last := len(p.idle) - 1
		if last < 0 {
			p.mu.Unlock()
			return nil
		}
		conn := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		p.mu.Unlock()
		if !conn.readable() && conn.stream.PeerErr() == nil {
			return conn
		}
		conn.close()
	}
}

func (p *pool) putIdle(conn *backendConn) {
	conn.idleSince, conn.readable = time.Now(), conn.stream.WatchReadable()
	p.mu.Lock()
	keep := !p.retired && len(p.idle) < maxIdleConns
	if keep {
		p.idle = append(p.idle, conn)
		if p.sweeper == nil {
			p.sweeper = time.AfterFunc(idleConnTimeout, p.sweep)
		}
	}
	p.mu.Unlock()
	if !keep {
		conn.close()
	}
}

// sweep closes the connections that have been idle for too long, or all if the pool is retired.
func (p *pool) sweep() {
	p.mu.Lock()
	var stale []*backendConn
	for len(p.idle) > 0 && (p.retired || time.Since(p.idle[0].idleSince) >= idleConnTimeout) {
		stale = append(stale, p.idle[0])
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	if len(p.idle) > 0 {
		p.sweeper.Reset(idleConnTimeout - time.Since(p.idle[0].idleSince))
	} else if p.sweeper != nil {
		p.sweeper.Stop()
		p.sweeper = nil
	}
	p.mu.Unlock()
	for _, conn := range stale {
		conn.close()
	}
}

// release ends a request's use of the pool. A retired pool then closes its idle HTTP/2 connections.
func (p *pool) release() {
	if p.h2c == nil {
		return
	}
	p.mu.Lock()
	retired := p.retired
	p.mu.Unlock()
	if retired {
		p.h2c.CloseIdleConnections()
	}
}
