package dataplane

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// maxIdleStreams covers the bursts of a busy service.
	maxIdleStreams = 256
	// Some apps close an idle connection after 2 s. Letting go well before means
	// that no request meets that close on its way, and a new stream costs no round
	// trip.
	idleStreamTimeout = time.Second
	// remotePoolAge lets another gateway finish draining even if there is no
	// control plane to say that its agent has moved.
	remotePoolAge     = 2 * time.Second
	maxResponseHeader = 256 << 10
)

// A pool keeps HTTP connections to one service for reuse. It is retired when the
// way to the agent changes.
type pool struct {
	workload *workload
	service  string
	made     time.Time
	h2c      *http.Transport // nil for HTTP/1.1

	mu      sync.Mutex
	idle    []*line // the oldest first
	sweeper *time.Timer
	retired bool
}

type poolKey struct {
	service string
	port    uint32
	h2c     bool
}

// pool returns the current pool for key. The caller releases it.
func (w *workload) pool(key poolKey) *pool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.pools[key]; p != nil {
		if len(w.ways) > 0 && w.ways[0].local() || time.Since(p.made) < remotePoolAge {
			return p
		}
		w.retirePools(func(k poolKey) bool { return k == key })
	}
	p := &pool{workload: w, service: key.service, made: time.Now()}
	if key.h2c {
		p.h2c = p.newH2C()
	}
	if w.pools == nil {
		w.pools = map[poolKey]*pool{}
	}
	w.pools[key] = p
	return p
}

func (p *pool) newH2C() *http.Transport {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			stream, err := p.open(ctx)
			if err != nil {
				return nil, err
			}
			return stream, nil
		},
		Protocols:              protocols,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    maxIdleStreams,
		IdleConnTimeout:        idleStreamTimeout,
		ExpectContinueTimeout:  continueTimeout,
		MaxResponseHeaderBytes: maxResponseHeader,
		HTTP2:                  &http.HTTP2Config{MaxReceiveBufferPerStream: h2Window},
	}
}

func (p *pool) carry(x *exchange, r *http.Request) (*http.Response, error) {
	if p.h2c != nil {
		return transport{p.h2c}.carry(x, r)
	}
	return (&trip{pool: p, exchange: x}).run(r)
}

func (p *pool) open(ctx context.Context) (*tunnel.Stream, error) {
	return p.workload.open(ctx, p.service, netip.Addr{})
}

// takeIdle returns the line that was used last, of those that the app has left alone since, or nil.
func (p *pool) takeIdle() *line {
	for {
		p.mu.Lock()
		last := len(p.idle) - 1
		if last < 0 {
			p.mu.Unlock()
			return nil
		}
		l := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		p.mu.Unlock()
		if !l.stirred() && l.stream.Lost() == nil {
			return l
		}
		l.close()
	}
}

func (p *pool) putIdle(l *line) {
	l.idleSince, l.stirred = time.Now(), l.stream.Watch()
	p.mu.Lock()
	keep := !p.retired && len(p.idle) < maxIdleStreams
	if keep {
		if p.idle = append(p.idle, l); p.sweeper == nil {
			p.sweeper = time.AfterFunc(idleStreamTimeout, p.sweep)
		}
	}
	p.mu.Unlock()
	if !keep {
		l.close()
	}
}

// sweep closes the lines that have been idle for too long, or all if the pool is retired.
func (p *pool) sweep() {
	p.mu.Lock()
	var stale []*line
	for len(p.idle) > 0 && (p.retired || time.Since(p.idle[0].idleSince) >= idleStreamTimeout) {
		stale = append(stale, p.idle[0])
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	if len(p.idle) > 0 {
		p.sweeper.Reset(idleStreamTimeout - time.Since(p.idle[0].idleSince))
	} else if p.sweeper != nil {
		p.sweeper.Stop()
		p.sweeper = nil
	}
	p.mu.Unlock()
	for _, l := range stale {
		l.close()
	}
}

// release is called when a request is over.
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

// retirePools leaves the chosen pools to the requests that are using them. The
// caller holds mu.
func (w *workload) retirePools(chosen func(poolKey) bool) {
	for key, p := range w.pools {
		if chosen(key) {
			delete(w.pools, key)
			p.mu.Lock()
			p.retired = true
			p.mu.Unlock()
			// Closing a stream can wait for the tunnel.
			w.gateway.workers.Go(func() { p.sweep(); p.release() })
		}
	}
}
