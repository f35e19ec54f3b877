package dataplane

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"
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
	transport *http.Transport
	made      time.Time
	retired   atomic.Bool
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

	protocols := new(http.Protocols)
	protocols.SetHTTP1(!key.h2c)
	protocols.SetUnencryptedHTTP2(key.h2c)
	p := &pool{made: time.Now(), transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			stream, err := w.open(ctx, key.service, netip.Addr{})
			if err != nil {
				return nil, err
			}
			return stream, nil
		},
		Proxy:                  limitReplay,
		Protocols:              protocols,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    maxIdleStreams,
		IdleConnTimeout:        idleStreamTimeout,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: maxResponseHeader,
		HTTP2:                  &http.HTTP2Config{MaxReceiveBufferPerStream: h2Window},
	}}
	if w.pools == nil {
		w.pools = map[poolKey]*pool{}
	}
	w.pools[key] = p
	return p
}

// release is called when a request is over.
func (p *pool) release() {
	if p.retired.Load() {
		p.transport.CloseIdleConnections()
	}
}

// retirePools leaves the chosen pools to the requests that are using them. The
// caller holds mu.
func (w *workload) retirePools(chosen func(poolKey) bool) {
	for key, p := range w.pools {
		if chosen(key) {
			delete(w.pools, key)
			p.retired.Store(true)
			// Closing a stream can wait for the tunnel.
			w.gateway.workers.Go(p.transport.CloseIdleConnections)
		}
	}
}
