package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/exchange"
)

const (
	// faultInterval is the mean pause between faults. A short run has a shorter one, so that all faults fit in.
	faultInterval = 6 * time.Second
	// apiPart is the part that faults of the control plane affect. Traffic does not need it.
	apiPart    = "API"
	cutByFault = "stream cut by a fault, with an error"
	resumed    = "stream resumed after a fault"
)

// Each fault returns when all works again.
var faults = []struct {
	name   string
	inject func(*injector, context.Context)
}{
	{"SIGTERM of a gateway", func(i *injector, ctx context.Context) { i.restartGateway(ctx, syscall.SIGTERM) }},
	{"SIGKILL of a gateway", func(i *injector, ctx context.Context) { i.restartGateway(ctx, syscall.SIGKILL) }},
	{"SIGTERM of a control plane", func(i *injector, ctx context.Context) { i.restartControlPlane(ctx, syscall.SIGTERM) }},
	{"SIGKILL of a control plane", func(i *injector, ctx context.Context) { i.restartControlPlane(ctx, syscall.SIGKILL) }},
	{"SIGTERM of an agent", func(i *injector, ctx context.Context) { i.restartAgent(ctx, syscall.SIGTERM) }},
	{"SIGKILL of an agent", func(i *injector, ctx context.Context) { i.restartAgent(ctx, syscall.SIGKILL) }},
	{"tunnels cut", (*injector).cutTunnels},
	{"tunnel gone silent", (*injector).silenceTunnel},
	{"gateways cut from control planes", (*injector).cutUplinks},
	{"leader deposed", (*injector).deposeLeader},
}

// An injector makes one fault.
type injector struct {
	*soak
	t   must.TB
	rng *rand.Rand
}

// injectFaults goes through all faults again and again, in changing order. It stops
// at one that does not heal.
func (s *soak) injectFaults(ctx context.Context) {
	rng := s.newRand("faults")
	for {
		for _, n := range rng.Perm(len(faults)) {
			if !s.pause(jitter(rng, min(faultInterval, s.duration/20))) {
				return
			}
			s.journal.logf("%s", faults[n].name)
			if !s.journal.try(faults[n].name, "", func(t must.TB) { faults[n].inject(&injector{s, t, rng}, ctx) }) {
				return
			}
		}
	}
}

// restartGateway first has an agent move to the gateway.
func (i *injector) restartGateway(ctx context.Context, signal syscall.Signal) {
	g, moved := i.restartedGateway(), pick(i.rng, i.withRole(roaming, sleeping))
	i.move(ctx, moved, g)
	if moved.role == roaming {
		i.openStreamToResume(ctx, plainTCP, moved, i.gateways[0])
		i.openStreamToResume(ctx, connectTCP, moved, pick(i.rng, i.gateways))
	}
	i.openStreamToResume(ctx, connectTCP, pick(i.rng, i.withRole(stable)), g)
	i.openStreamToCut(ctx, pick(i.rng, i.withRole(stable)), g)
	moved.retarget(moved.home)
	parts := []string{g.IP, moved.Name}
	for _, w := range i.withRole(restarted) {
		parts = append(parts, w.Name)
	}
	defer i.journal.beginOutage(parts...)()
	must.Do(i.t, g.Stop(signal))
	must.Do(i.t, g.Start())
	must.Do(i.t, i.awaitService(ctx, i.gateways, append(i.withRole(stable, roaming, restarted), moved)...))
}

// restartControlPlane first has all gateways move to it.
func (i *injector) restartControlPlane(ctx context.Context, signal syscall.Signal) {
	defer i.journal.beginOutage(apiPart)()
	cp := i.controlPlanes[0]
	for _, g := range i.gateways {
		g.uplink.Retarget(cp.Addr)
	}
	i.reconnectGateways(ctx, i.cutAllUplinks)
	for _, g := range i.gateways {
		g.uplink.Retarget(g.home.Addr)
	}
	i.reconnectGateways(ctx, func() {
		must.Do(i.t, cp.Stop(signal))
		must.Do(i.t, cp.Start())
	})
}

// deposeLeader ends a term without a restart, so that what a term leaves behind can show.
func (i *injector) deposeLeader(ctx context.Context) {
	etcd := must.Get(i.etcd.Client())(i.t)
	defer etcd.Close()
	ctx, cancel := context.WithTimeout(ctx, rig.Timeout)
	defer cancel()
	hasLeader := func() error {
		found, err := etcd.Get(ctx, election.Key)
		if err == nil && found.Count == 0 {
			return errors.New("nobody leads")
		}
		return err
	}
	must.Do(i.t, poll(ctx, hasLeader))
	must.Get(etcd.Delete(ctx, election.Key))(i.t)
	must.Do(i.t, poll(ctx, hasLeader))
}

func (i *injector) cutUplinks(ctx context.Context) {
	defer i.journal.beginOutage(apiPart)()
	i.reconnectGateways(ctx, i.cutAllUplinks)
}

func (i *injector) cutAllUplinks() {
	for _, g := range i.gateways {
		g.uplink.Cut()
	}
}

// reconnectGateways returns when each has a control plane again after the fault.
func (i *injector) reconnectGateways(ctx context.Context, fault func()) {
	before := map[*gateway]int{}
	for _, g := range i.gateways {
		before[g] = g.connections()
	}
	fault()
	must.Do(i.t, poll(ctx, func() error {
		for _, g := range i.gateways {
			if g.connections() == before[g] {
				return errors.Join(fmt.Errorf("%s has not reconnected", g.Name), g.Alive())
			}
		}
		_, err := i.admin.Get(ctx, namespace, i.workloads[0].Name)
		return err
	}))
}

func (g *gateway) connections() int { return len(g.Lines("connected to the control plane")) }

func (i *injector) restartAgent(ctx context.Context, signal syscall.Signal) {
	w := pick(i.rng, i.withRole(restarted))
	i.openStreamToCut(ctx, w, pick(i.rng, i.gateways))
	defer i.journal.beginOutage(w.Name)()
	must.Do(i.t, w.agent.Stop(signal))
	must.Do(i.t, i.startAgent(w))
	must.Do(i.t, i.awaitService(ctx, i.gateways, w))
}

func (i *injector) cutTunnels(ctx context.Context) {
	w := pick(i.rng, i.withRole(roaming))
	i.openStreamToResume(ctx, plainTCP, w, i.gateways[0])
	i.openStreamToResume(ctx, connectTCP, w, pick(i.rng, i.gateways))
	i.move(ctx, w, w.home)
	w = pick(i.rng, i.withRole(sleeping))
	i.move(ctx, w, w.home)
}

// silenceTunnel begins no outage, because nothing may fail.
func (i *injector) silenceTunnel(ctx context.Context) {
	w := pick(i.rng, i.withRole(roaming))
	i.openStreamToResume(ctx, plainTCP, w, i.gateways[0])
	i.openStreamToResume(ctx, connectTCP, w, pick(i.rng, i.gateways))
	w.relay.Freeze()
	must.Do(i.t, i.awaitService(ctx, i.gateways, w))
}

// move cuts a workload's tunnel, and has the next one go to a gateway.
func (i *injector) move(ctx context.Context, w *workload, to *gateway) {
	defer i.journal.beginOutage(w.Name)()
	w.retarget(to)
	w.relay.Cut()
	must.Do(i.t, i.awaitService(ctx, i.gateways, w))
}

func (w *workload) retarget(to *gateway) { w.relay.Retarget(to.Addr(to.HTTPSPort)) }

// openStreamToCut starts a transfer that the coming fault ends.
func (i *injector) openStreamToCut(ctx context.Context, w *workload, entry *gateway) {
	i.openStream(ctx, kind{name: cutByFault, service: tcp, client: plainTCP}, w, entry, func(a attempt, err error) {
		// On a slow machine it may be over before the fault, and then shows nothing.
		if exchange.IsViolation(err) {
			i.journal.end(a, err)
		} else if err != nil {
			i.journal.end(a, nil)
		}
	})
}

// openStreamToResume starts a transfer that must arrive whole, whatever faults it meets.
func (i *injector) openStreamToResume(ctx context.Context, c client, w *workload, entry *gateway) {
	service := map[client]string{plainTCP: tcp, connectTCP: privateTCP}[c]
	i.openStream(ctx, kind{name: resumed, service: service, client: c}, w, entry, func(a attempt, err error) {
		a.needs = nil
		i.journal.end(a, err)
	})
}

// openStream starts a slow transfer that the coming fault meets, either before its half-close or after.
func (i *injector) openStream(ctx context.Context, k kind, w *workload, entry *gateway, ended func(attempt, error)) {
	ctx, cancel := context.WithTimeout(ctx, rig.Timeout)
	k.up, k.down, k.pause = i.rng.IntN(2)*100*chunk, 100*chunk, longPause
	tr := i.newTransfer(k, w, entry)
	a := tr.attempt()
	stream, err := tr.begin(ctx)
	if err != nil {
		cancel()
		i.t.Fatal("before the fault, ", a.where, ": ", err)
	}
	i.workers.Go(func() {
		defer cancel()
		ended(a, exchange.MarkTimeout(stream.Finish()))
	})
}
