package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"syscall"
	"time"

	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/test/rig"
)

var failoverSuite = suite{
	name:       "failover",
	rows:       []string{"gateway-kill", "leader-stop", "leader-kill"},
	contenders: []string{warrenWSS, warrenQUIC},
	run:        runFailover,
}

const (
	// steady is how long an installation runs undisturbed before a fault.
	steady = 2500 * time.Millisecond
	// controlPlane heads the figures that no transport has a part in.
	controlPlane = "control plane"
)

var gatewayKill = metric{label: "from kill -9 of the agent's gateway until a user is served", unit: "ms", lowerIsBetter: true}

var leaderFaults = []struct {
	row, name string
	signal    syscall.Signal
	limit     float64
}{
	{"leader-stop", "SIGTERM", syscall.SIGTERM, 500},
	{"leader-kill", "kill -9", syscall.SIGKILL, 5000},
}

func runFailover(b *bench) (err error) {
	b.printf("\nThe agent is idle, and reaches gateways through a balancer that sends new connections to a live one. " +
		"It gets a reset on WebSocket; on QUIC its packets go nowhere. The user connects to a third gateway just after the kill.\n")
	var res results
	var targets []target
	for _, name := range []string{warrenWSS, warrenQUIC} {
		if b.rows.has("gateway-kill") && b.contenders.has(name) {
			err = errors.Join(err, b.withRig(func(r *rig.Rig) error { return killGateways(r, transports[name], b.rounds, res.of(name)) }))
			targets = append(targets, limitOn(&res, gatewayKill, name, 2000))
		}
	}
	for _, fault := range leaderFaults {
		if !b.rows.has(fault.row) {
			continue
		}
		elected := metric{label: "from " + fault.name + " of the leader until another leads", unit: "ms", lowerIsBetter: true}
		acted := metric{label: "from " + fault.name + " of the leader until another has written a status", unit: "ms", lowerIsBetter: true}
		err = errors.Join(err, b.withRig(func(r *rig.Rig) error {
			return stopLeaders(r, fault.signal, b.rounds, elected, acted, res.of(controlPlane))
		}))
		targets = append(targets, limitOn(&res, acted, controlPlane, fault.limit))
	}
	b.figures(&res)
	b.targets(targets)
	return err
}

// awaitFault varies the wait, so that faults fall anywhere between keep-alives.
func awaitFault() {
	time.Sleep(steady + rand.N(2*time.Second)) //nolint:gosec // It is only jitter.
}

func killGateways(r *rig.Rig, transport string, rounds int, record recorder) error {
	to, err := startBackend(r, rig.Host{})
	if err != nil {
		return err
	}
	in, err := install(r, 1, 3)
	if err != nil {
		return err
	}
	front, token, err := in.expose(to, in.gateways[0])
	if err != nil {
		return err
	}
	holder, spare := in.gateways[1], in.gateways[2]
	balancer, err := r.Relay(holder.Addr(in.HTTPSPort))
	if err != nil {
		return err
	}
	if _, err := r.Connect(rig.Agent{Server: "wss://" + balancer.Addr, Token: token, CAFile: in.CAFile, Transport: transport}); err != nil {
		return err
	}

	for range rounds {
		if err := rig.Poll(rig.Timeout, front.check); err != nil {
			return err
		}
		awaitFault()
		if err := holder.WaitMetric(1, "warren_gateway_agents", "transport="+transport); err != nil {
			return err
		}
		balancer.Retarget(spare.Addr(in.HTTPSPort))
		began := time.Now()
		holder.Kill()
		if transport == "quic" {
			balancer.Freeze()
		}
		// The user should be made to wait, so each refusal is an error.
		var refusals tally
		if err := watch(func() error {
			err := visit(front.tcp, 0)
			refusals.note(err)
			return err
		}); err != nil {
			record(gatewayKill, refusals)
			return err
		}
		record(gatewayKill, refusals, millisecondsSince(began))
		if err := holder.Start(); err != nil {
			return err
		}
		holder, spare = spare, holder
	}
	return nil
}

// stopLeaders makes its change only once the other replica leads: the status of
// an earlier one could be the old leader's last act. The change goes through a
// gateway, so the figure includes that gateway's move to the other replica.
func stopLeaders(r *rig.Rig, signal syscall.Signal, rounds int, elected, acted metric, record recorder) error {
	const leads = "warren_controlplane_leader"
	in, err := install(r, 2, 1)
	if err != nil {
		return err
	}
	admin, err := in.admin()
	if err != nil {
		return err
	}
	defer admin.Close()

	leader, standby := in.ControlPlanes[0], in.ControlPlanes[1]
	for round := range rounds {
		awaitFault()
		if err := errors.Join(leader.WaitMetric(1, leads), standby.WaitMetric(0, leads)); err != nil {
			return err
		}
		began := time.Now()
		if err := leader.Signal(signal); err != nil {
			return err
		}
		if err := watch(func() error {
			if leading, err := standby.Metric(leads); err != nil || leading == 1 {
				return err
			}
			return errors.New("the other replica does not lead")
		}); err != nil {
			return err
		}
		electedAfter := millisecondsSince(began)
		if err := awaitStatus(admin, "w"+strconv.Itoa(round)); err != nil {
			return err
		}
		actedAfter := millisecondsSince(began)
		record(elected, tally{}, electedAfter)
		record(acted, tally{}, actedAfter)

		if _, err := leader.Wait(); err != nil {
			return err
		}
		if err := leader.Start(); err != nil {
			return err
		}
		leader, standby = standby, leader
	}
	return nil
}

// awaitStatus creates an RDEAgent and waits for its status, which only a leader writes.
func awaitStatus(admin *api.Client, name string) error {
	if _, _, err := admin.Put(context.Background(), workload(name, 80), false); err != nil {
		return err
	}
	return watch(func() error {
		w, err := admin.Get(context.Background(), namespace, name)
		if err == nil && w.Status.ObservedGeneration == 0 {
			err = fmt.Errorf("%s has no status", name)
		}
		return err
	})
}

// watch is rig.Poll without its growing pauses, which would be part of a figure.
func watch(check func() error) error {
	for deadline := time.Now().Add(rig.Timeout); ; time.Sleep(10 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func millisecondsSince(t time.Time) float64 { return time.Since(t).Seconds() * 1e3 }
