package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/exchange"
)

const (
	// trafficInterval is the mean time between exchanges.
	trafficInterval = 110 * time.Millisecond
	// maxOpen bounds the exchanges that pile up behind a fault.
	maxOpen = 200

	chunk      = exchange.ChunkSize
	longPause  = 100 * time.Millisecond
	shortPause = 20 * time.Millisecond
)

// mix is the traffic. A weight is a kind's share of the exchanges.
var mix = []struct {
	weight int
	kind
}{
	{12, kind{name: "TCP echo", service: tcp, client: plainTCP, up: 64}},
	{2, kind{name: "TCP stream with a half-close", service: tcp, client: plainTCP, up: 8 * chunk, down: 8 * chunk, pause: longPause}},
	// This one is larger than any window that a stream starts with.
	{1, kind{name: "TCP burst", service: tcp, client: plainTCP, up: 512 << 10, down: 1 << 20}},
	{3, kind{name: "private TCP, as warren connect", service: privateTCP, client: connectTCP, up: 2 * chunk, down: 2 * chunk, pause: shortPause}},
	{12, kind{name: "GET", service: web, client: keptHTTP, down: 20 << 10}},
	{3, kind{name: "private POST, new TLS connection", service: privateWeb, client: freshHTTPS, up: 20 << 10, down: 100}},
	{6, kind{name: "POST over HTTP/2", service: web, client: http2, up: 4 << 10, down: 4 << 10}},
	{4, kind{name: "POST to an h2c service", service: h2cWeb, client: http2, up: 4 << 10, down: 4 << 10}},
	{2, kind{name: "slow GET", service: web, client: keptHTTP, down: 16 * chunk, pause: longPause}},
	{3, kind{name: "WebSocket", service: web, client: webSocket, up: 4 * chunk, down: 4 * chunk, pause: longPause}},
	{1, aborted("TCP", tcp, plainTCP, exchange.ClientStopsSending)},
	{1, aborted("TCP", tcp, plainTCP, exchange.ClientStopsReading)},
	{1, aborted("TCP", tcp, plainTCP, exchange.BackendStopsSending)},
	{1, aborted("HTTP", web, keptHTTP, exchange.ClientStopsSending)},
	{1, aborted("HTTP", h2cWeb, http2, exchange.ClientStopsReading)},
	{1, aborted("HTTP", web, http2, exchange.BackendStopsSending)},
	{1, aborted("private TCP", privateTCP, connectTCP, exchange.ClientStopsSending)},
	{1, aborted("WebSocket", web, webSocket, exchange.BackendStopsSending)},
}

func aborted(protocol, service string, c client, cut exchange.Cut) kind {
	k := kind{name: protocol + " download aborted by the app", service: service, client: c, down: 12 * chunk, pause: shortPause, cut: cut}
	switch cut {
	case exchange.ClientStopsSending:
		k.name, k.up = protocol+" upload aborted by the client", k.down
	case exchange.ClientStopsReading:
		k.name = protocol + " download aborted by the client"
	}
	return k
}

// sendTraffic starts exchanges at its own pace, however long they take. None is ever
// tried again.
func (s *soak) sendTraffic(ctx context.Context) {
	var kinds []kind
	for _, k := range mix {
		for range k.weight {
			kinds = append(kinds, k.kind)
		}
	}
	rng, workloads, open := s.newRand("traffic"), s.withRole(stable, roaming, restarted), make(chan struct{}, maxOpen)
	for s.pause(jitter(rng, trafficInterval)) {
		tr := s.newTransfer(pick(rng, kinds), pick(rng, workloads), pick(rng, s.gateways))
		open <- struct{}{}
		s.workers.Go(func() {
			defer func() { <-open }()
			s.runAndRecord(ctx, tr, rig.Timeout)
		})
	}
}

// runAndRecord runs a transfer, and enters it in the journal.
func (s *soak) runAndRecord(ctx context.Context, tr transfer, timeout time.Duration) {
	a := tr.attempt()
	err := exchange.MarkTimeout(tr.run(ctx, timeout))
	if tr.cut != 0 && !exchange.IsViolation(err) {
		err = s.checkAborted(ctx, tr.order, err)
	}
	s.journal.end(a, err)
}

// checkAborted makes sure that both ends have learnt of an abort.
func (s *soak) checkAborted(ctx context.Context, o exchange.Order, client error) error {
	if client == nil {
		return fmt.Errorf("%w: an aborted exchange looked whole", exchange.ErrTruncated)
	}
	arrived := s.ledger.Arrivals(o.ID) > 0
	if !arrived && o.Cut != exchange.ClientStopsSending {
		return client // A download is cut only once it has begun, so this is another failure.
	}
	// A backend may have sent all before the client stops reading.
	if !arrived || o.Cut == exchange.ClientStopsReading {
		return nil
	}
	return poll(ctx, func() error {
		if !s.ledger.Broken(o.ID) {
			return errors.New("the backend has not learnt of the abort")
		}
		return nil
	})
}

const (
	longStream    = "TCP stream, open all the time"
	longWebSocket = "WebSocket, open all the time"
)

// holdConnections keeps connections open for the whole run, at the gateway that
// holds the agent and across the mesh. No fault is meant to touch them.
func (s *soak) holdConnections(ctx context.Context, w *workload) {
	size := int(s.duration/2/time.Second) * chunk
	for _, g := range s.stableGateways() {
		for _, k := range []kind{{name: longStream, service: tcp, client: plainTCP}, {name: longWebSocket, service: web, client: webSocket}} {
			k.up, k.down, k.pause = size, size, time.Second
			s.workers.Go(func() { s.runAndRecord(ctx, s.newTransfer(k, w, g), 2*s.duration+rig.Timeout) })
		}
	}
}
