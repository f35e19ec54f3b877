package main

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

const (
	fellAsleep = "sleep"
	woke       = "connection that wakes"
	nearTTL    = "connection as the ttl runs out"
)

// wakeRepeatedly connects to a workload, in turn when it is asleep, and when it is just
// about to be.
func (s *soak) wakeRepeatedly(ctx context.Context, w *workload) {
	rng := s.newRand(w.Name)
	send := func(name string) {
		var sending sync.WaitGroup
		defer sending.Wait()
		for range 1 + rng.IntN(3) {
			k := pick(rng, []kind{{service: tcp, client: plainTCP}, {service: web, client: keptHTTP}, {service: web, client: webSocket}})
			k.name, k.up, k.down = name, chunk, chunk
			tr := s.newTransfer(k, w, pick(rng, s.gateways))
			sending.Go(func() { s.runAndRecord(ctx, tr, rig.Timeout) })
		}
	}
	for s.pause(ttl) {
		if s.journal.try(fellAsleep, w.Name, func(t must.TB) { must.Do(t, poll(ctx, w.checkStopped)) }) {
			send(woke)
		}
		if s.pause(ttl - shortPause + jitter(rng, 2*shortPause)) {
			send(nearTTL)
		}
	}
}

// checkStopped looks at the command without a gateway, so it does not count as use.
func (w *workload) checkStopped() error {
	conn, err := net.Dial("tcp", rig.Loopback(w.backendPort))
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil
	} else if err != nil {
		return err
	}
	conn.Close()
	return errors.New("its command still runs")
}
