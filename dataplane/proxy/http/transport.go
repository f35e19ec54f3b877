package httpproxy

import (
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"sync"
	"time"

	"github.com/warren-rde/warren/dataplane/internal/uplink"
)

// This file has the backends that use an http.Transport.

// newTransport returns one with the same limits as a pool.
func newTransport(dial func(ctx context.Context, network, address string) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		DialContext:            dial,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    maxIdleConns,
		IdleConnTimeout:        idleConnTimeout,
		ExpectContinueTimeout:  continueTimeout,
		MaxResponseHeaderBytes: maxResponseHeader,
	}
}

// roundTripOn is a backend's round trip on a transport.
func roundTripOn(transport *http.Transport, x *exchange, r *http.Request) (*http.Response, error) {
	// The transport calls Got1xxResponse from a goroutine of its own, which can outlive RoundTrip.
	var mu sync.Mutex
	var returned bool
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		returned = true
	}()
	return transport.RoundTrip(r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			mu.Lock()
			defer mu.Unlock()
			if !returned {
				x.relayInformational(status, http.Header(header))
			}
			return nil
		},
	})))
}

// An apiBackend is the control plane's replica that the gateway is connected to, or
// without one any replica that answers.
type apiBackend struct {
	transport *http.Transport
	uplink    *uplink.Uplink

	mu      sync.Mutex
	replica string // where the pooled connection leads
}

func newAPIBackend(link *uplink.Uplink) *apiBackend {
	return &apiBackend{uplink: link, transport: &http.Transport{
		DialTLSContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return link.DialAPI(ctx) },
		ForceAttemptHTTP2:  true,
		DisableCompression: true,
		IdleConnTimeout:    time.Minute,
		HTTP2:              &http.HTTP2Config{SendPingTimeout: 2 * time.Second, PingTimeout: 5 * time.Second},
	}}
}

func (b *apiBackend) roundTrip(x *exchange, r *http.Request) (*http.Response, error) {
	b.mu.Lock()
	if replica := b.uplink.Replica(); replica != b.replica {
		b.replica = replica
		b.transport.CloseIdleConnections()
	}
	b.mu.Unlock()
	r.URL.Scheme = "https"
	return roundTripOn(b.transport, x, r)
}

// connectTimeoutKey has a request's context carry its cluster's timeout to dialUpstream.
type connectTimeoutKey struct{}

func dialUpstream(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: ctx.Value(connectTimeoutKey{}).(time.Duration)}
	return dialer.DialContext(ctx, network, address)
}
