package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/warren-rde/warren/internal/rig"
	"github.com/warren-rde/warren/internal/rig/exchange"
)

const (
	// faultPace is the mean calm between faults. A short run has less, to fit all in.
	faultPace = 6 * time.Second
	// theAPI is the part that faults of the control plane affect. Traffic does not need it.
	theAPI     = "API"
	cutByFault = "stream cut by a fault, with an error"
)

// Each fault returns when all works again.
var faults = []struct {
	name   string
	inject func(*injector, context.Context) error
}{
	{"SIGTERM of a gateway", func(i *injector, ctx context.Context) error { return i.restartGateway(ctx, syscall.SIGTERM) }},
	{"SIGKILL of a gateway", func(i *injector, ctx context.Context) error { return i.restartGateway(ctx, syscall.SIGKILL) }},
	{"SIGTERM of a control plane", func(i *injector, ctx context.Context) error { return i.restartControlPlane(ctx, syscall.SIGTERM) }},
	{"SIGKILL of a control plane", func(i *injector, ctx context.Context) error { return i.restartControlPlane(ctx, syscall.SIGKILL) }},
	{"SIGTERM of an agent", func(i *injector, ctx context.Context) error { return i.restartAgent(ctx, syscall.SIGTERM) }},
	{"SIGKILL of an agent", func(i *injector, ctx context.Context) error { return i.restartAgent(ctx, syscall.SIGKILL) }},
	{"tunnels cut", (*injector).cutTunnels},
	{"gateways cut from control planes", (*injector).cutUplinks},
}

// An injector makes one fault at a time.
type injector struct {
	*soak
	dice *rand.Rand
}

// injectFaults goes through all faults again and again, in changing order. It stops
// at one that does not heal.
func (s *soak) injectFaults(ctx context.Context) {
	i := &injector{s, s.dice("faults")}
	for {
		for _, n := range i.dice.Perm(len(faults)) {
			if !s.pause(about(i.dice, min(faultPace, s.duration/20))) {
				return
			}
			s.journal.note("%s", faults[n].name)
			if s.journal.try(faults[n].name, "", func() error { return faults[n].inject(i, ctx) }) != nil {
				return
			}
		}
	}
}

// restartGateway first has an agent move to the gateway.
func (i *injector) restartGateway(ctx context.Context, signal syscall.Signal) error {
	g, guest := i.mortalGateway(), pick(i.dice, i.with(roaming))
	if err := i.move(ctx, guest, g); err != nil {
		return err
	}
	if err := errors.Join(i.expose(ctx, guest, i.gateways[0]), i.expose(ctx, pick(i.dice, i.with(anchored)), g)); err != nil {
		return err
	}
	parts := []string{g.IP}
	for _, w := range i.workloads {
		if w.holder == g {
			w.steer(pick(i.dice, i.steadyGateways()))
			parts = append(parts, w.Name)
		}
	}
	defer i.journal.outage(parts...)()
	if err := restart(g.Server, signal); err != nil {
		return err
	}
	return i.awaitService(ctx, i.gateways, i.with(anchored, roaming, mortal, sleepy)...)
}

func (i *injector) restartControlPlane(ctx context.Context, signal syscall.Signal) error {
	defer i.journal.outage(theAPI)()
	if err := restart(i.controlPlanes[0].Server, signal); err != nil {
		return err
	}
	return i.awaitAPI(ctx)
}

func (i *injector) cutUplinks(ctx context.Context) error {
	defer i.journal.outage(theAPI)()
	for _, uplink := range i.uplinks {
		uplink.Cut()
	}
	return i.awaitAPI(ctx)
}

func (s *site) awaitAPI(ctx context.Context) error {
	return poll(ctx, func() error {
		_, err := s.admin.Get(ctx, namespace, s.workloads[0].Name)
		return err
	})
}

func (i *injector) restartAgent(ctx context.Context, signal syscall.Signal) error {
	w := pick(i.dice, i.with(mortal))
	if err := i.expose(ctx, w, pick(i.dice, i.gateways)); err != nil {
		return err
	}
	defer i.journal.outage(w.Name)()
	if err := end(w.agent, signal); err != nil {
		return err
	}
	w.steer(pick(i.dice, i.gateways))
	if err := i.startAgent(w); err != nil {
		return err
	}
	return i.awaitService(ctx, i.gateways, w)
}

func (i *injector) cutTunnels(ctx context.Context) error {
	w := pick(i.dice, i.with(roaming))
	if err := i.expose(ctx, w, pick(i.dice, i.gateways)); err != nil {
		return err
	}
	return errors.Join(i.move(ctx, w, pick(i.dice, i.gateways)), i.move(ctx, pick(i.dice, i.with(sleepy)), pick(i.dice, i.gateways)))
}

// move cuts a workload's tunnel, and has the next one go to a gateway.
func (i *injector) move(ctx context.Context, w *workload, to *gateway) error {
	defer i.journal.outage(w.Name)()
	w.steer(to)
	w.relay.Cut()
	return i.awaitService(ctx, i.gateways, w)
}

func (w *workload) steer(to *gateway) {
	w.holder = to
	w.relay.Retarget(to.Addr(to.HTTPSPort))
}

// expose puts a transfer in the way of the coming fault, which meets it either
// before its half-close or after.
func (i *injector) expose(ctx context.Context, w *workload, entry *gateway) error {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	v := i.newVisit(kind{name: cutByFault, service: tcp, client: plainTCP, up: i.dice.IntN(2) * 100 * chunk, down: 100 * chunk, pause: slow}, w, entry)
	a := v.attempt()
	stream, err := v.begin(ctx)
	if err != nil {
		cancel()
		return fmt.Errorf("before the fault, %s: %w", a.where, err)
	}
	i.workers.Go(func() {
		defer cancel()
		// On a slow machine it may be over before the fault, and then shows nothing.
		if err := exchange.Hung(stream.Finish()); exchange.Harmful(err) {
			i.journal.end(a, err)
		} else if err != nil {
			i.journal.end(a, nil)
		}
	})
	return nil
}

func restart(server *rig.Server, signal syscall.Signal) error {
	if err := end(server.Process, signal); err != nil {
		return err
	}
	return server.Start()
}

// end signals a process that must still be running, and waits for it.
func end(p *rig.Process, signal syscall.Signal) error {
	if err := errors.Join(p.Alive(), p.Signal(signal)); err != nil {
		return err
	}
	code, err := p.Wait()
	if err == nil && signal == syscall.SIGTERM && code != 0 {
		err = fmt.Errorf("%s ended with code %d", p.Name, code)
	}
	return err
}
