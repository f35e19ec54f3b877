package main

import (
	"context"
	"errors"
	"net"
	"sync"
	"syscall"

	"github.com/warren-rde/warren/test/rig"
)

const (
	fellAsleep = "sleep"
	woke       = "visit that wakes"
	metDrowsy  = "visit as the ttl runs out"
)

// wakeRepeatedly visits a workload in turn when it is asleep, and when it is just
// about to be.
func (s *soak) wakeRepeatedly(ctx context.Context, w *workload) {
	dice := s.dice(w.Name)
	visit := func(name string) {
		var visitors sync.WaitGroup
		defer visitors.Wait()
		for range 1 + dice.IntN(3) {
			k := pick(dice, []kind{{service: tcp, client: plainTCP}, {service: web, client: keptHTTP}, {service: web, client: webSocket}})
			k.name, k.up, k.down = name, chunk, chunk
			v := s.newVisit(k, w, pick(dice, s.gateways))
			visitors.Go(func() { s.pay(ctx, v, rig.Timeout) })
		}
	}
	for s.pause(ttl) {
		if s.journal.try(fellAsleep, w.Name, func() error { return poll(ctx, w.stopped) }) == nil {
			visit(woke)
		}
		if s.pause(ttl - brisk + about(dice, 2*brisk)) {
			visit(metDrowsy)
		}
	}
}

// stopped looks at the command without a gateway, so it does not count as use.
func (w *workload) stopped() error {
	conn, err := net.Dial("tcp", rig.Loopback(w.backendPort))
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil
	} else if err != nil {
		return err
	}
	conn.Close()
	return errors.New("its command still runs")
}
