package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/exchange"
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
	{"leader deposed", (*injector).deposeLeader},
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
	g, guest := i.mortalGateway(), pick(i.dice, i.with(roaming, sleepy))
	if err := i.move(ctx, guest, g); err != nil {
		return err
	}
	if err := errors.Join(i.expose(ctx, guest, i.gateways[0]), i.expose(ctx, pick(i.dice, i.with(anchored)), g)); err != nil {
		return err
	}
	guest.steer(guest.home)
	parts := []string{g.IP, guest.Name}
	for _, w := range i.with(mortal) {
		parts = append(parts, w.Name)
	}
	defer i.journal.outage(parts...)()
	if err := restart(g.Server, signal); err != nil {
		return err
	}
	return i.awaitService(ctx, i.gateways, append(i.with(anchored, roaming, mortal), guest)...)
}

// restartControlPlane first has all gateways move to it.
func (i *injector) restartControlPlane(ctx context.Context, signal syscall.Signal) error {
	defer i.journal.outage(theAPI)()
	cp := i.controlPlanes[0]
	for _, g := range i.gateways {
		g.uplink.Retarget(cp.Addr)
	}
	if err := i.reconnectGateways(ctx, i.cutAllUplinks); err != nil {
		return err
	}
	for _, g := range i.gateways {
		g.uplink.Retarget(g.home.Addr)
	}
	return i.reconnectGateways(ctx, func() error { return restart(cp.Server, signal) })
}

// deposeLeader ends a term without a restart, so that what one leaves behind can show.
func (i *injector) deposeLeader(ctx context.Context) error {
	etcd, err := i.etcd.Client()
	if err != nil {
		return err
	}
	defer etcd.Close()
	ctx, cancel := context.WithTimeout(ctx, rig.Timeout)
	defer cancel()
	awaitLeader := func() error {
		return poll(ctx, func() error {
			found, err := etcd.Get(ctx, election.Key)
			if err == nil && found.Count == 0 {
				return errors.New("nobody leads")
			}
			return err
		})
	}
	if err := awaitLeader(); err != nil {
		return err
	}
	if _, err := etcd.Delete(ctx, election.Key); err != nil {
		return err
	}
	return awaitLeader()
}

func (i *injector) cutUplinks(ctx context.Context) error {
	defer i.journal.outage(theAPI)()
	return i.reconnectGateways(ctx, i.cutAllUplinks)
}

func (s *site) cutAllUplinks() error {
	for _, g := range s.gateways {
		g.uplink.Cut()
	}
	return nil
}

// reconnectGateways returns when each has a control plane again after the fault.
func (s *site) reconnectGateways(ctx context.Context, fault func() error) error {
	before := map[*gateway]int{}
	for _, g := range s.gateways {
		before[g] = g.connections()
	}
	if err := fault(); err != nil {
		return err
	}
	return poll(ctx, func() error {
		for _, g := range s.gateways {
			if g.connections() == before[g] {
				return errors.Join(fmt.Errorf("%s has not reconnected", g.Name), g.Alive())
			}
		}
		_, err := s.admin.Get(ctx, namespace, s.workloads[0].Name)
		return err
	})
}

func (g *gateway) connections() int { return len(g.Lines("connected to the control plane")) }

func (i *injector) restartAgent(ctx context.Context, signal syscall.Signal) error {
	w := pick(i.dice, i.with(mortal))
	if err := i.expose(ctx, w, pick(i.dice, i.gateways)); err != nil {
		return err
	}
	defer i.journal.outage(w.Name)()
	if err := end(w.agent, signal); err != nil {
		return err
	}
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
	sleeper := pick(i.dice, i.with(sleepy))
	return errors.Join(i.move(ctx, w, w.home), i.move(ctx, sleeper, sleeper.home))
}

// move cuts a workload's tunnel, and has the next one go to a gateway.
func (i *injector) move(ctx context.Context, w *workload, to *gateway) error {
	defer i.journal.outage(w.Name)()
	w.steer(to)
	w.relay.Cut()
	return i.awaitService(ctx, i.gateways, w)
}

func (w *workload) steer(to *gateway) { w.relay.Retarget(to.Addr(to.HTTPSPort)) }

// expose puts a transfer in the way of the coming fault, which meets it either
// before its half-close or after.
func (i *injector) expose(ctx context.Context, w *workload, entry *gateway) error {
	ctx, cancel := context.WithTimeout(ctx, rig.Timeout)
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
		if err := exchange.MarkTimeout(stream.Finish()); exchange.IsViolation(err) {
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
