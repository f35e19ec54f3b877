// Package failover measures how soon Warren works again after it loses a gateway or its leader.
package failover

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// Suite is the failover suite.
var Suite = harness.Suite{Name: "failover", Rows: []string{"gateway-kill", "leader-stop", "leader-kill"}, Systems: systems, Run: run}

var (
	systems     = []string{harness.WarrenWSS, harness.WarrenQUIC}
	gatewayKill = report.Cost("from kill -9 of the agent's gateway until a user is served", "ms")
)

func run(b *harness.Bench) {
	b.Paragraph("The agent is idle, and reaches gateways through a balancer that sends new connections to a live one. " +
		"It gets a reset on WebSocket; on QUIC its packets go nowhere. The user connects to a third gateway just after the kill.")
	var table report.Table
	if b.Rows.Has("gateway-kill") {
		for _, system := range b.Systems.Select(systems...) {
			b.Trial(func(t *harness.Trial) { killGateways(t, harness.Transport(system), b.Rounds, table.Column(system)) })
			table.Column(system).Limit(gatewayKill, 2000)
		}
	}
	if b.Rows.Has("leader-stop") {
		stopLeaders(b, syscall.SIGTERM, "SIGTERM", 500, table.Column(harness.ControlPlane))
	}
	if b.Rows.Has("leader-kill") {
		stopLeaders(b, syscall.SIGKILL, "kill -9", 5000, table.Column(harness.ControlPlane))
	}
	b.Print(&table)
}

func killGateways(t *harness.Trial, transport string, rounds int, out report.Column) {
	in := t.Install(1, 3)
	endpoint, agent := in.Expose(t.StartBackend(rig.Host{}), in.Gateways[0])
	holder, spare := in.Gateways[1], in.Gateways[2]
	balancer := must.Get(t.Relay(holder.Addr(in.HTTPSPort)))(t)
	agent.Server, agent.Transport = "wss://"+balancer.Addr, transport
	must.Get(t.Connect(agent))(t)

	for range rounds {
		t.Eventually(endpoint.Check)
		harness.SleepBeforeFault()
		must.Do(t, holder.WaitMetric(1, "warren_gateway_agents", "transport="+transport))
		balancer.Retarget(spare.Addr(in.HTTPSPort))
		began := time.Now()
		holder.Kill()
		if transport == "quic" {
			balancer.Freeze()
		}
		must.Do(t, harness.PollEvery(harness.PollPause, func() error {
			err := load.EchoOnce(endpoint.TCP, 0)
			out.AddErrors(gatewayKill, err) // The user should be made to wait, so each refusal is an error.
			return err
		}))
		out.Add(gatewayKill, report.Milliseconds(time.Since(began)))
		must.Do(t, holder.Start())
		holder, spare = spare, holder
	}
}

// stopLeaders makes its change only once the other replica leads: the status of
// an earlier one could be the old leader's last act. The change goes through a
// gateway, so the figure includes that gateway's move to the other replica.
func stopLeaders(b *harness.Bench, signal syscall.Signal, name string, limit float64, out report.Column) {
	const leads = "warren_controlplane_leader"
	elected := report.Cost("from "+name+" of the leader until another leads", "ms")
	acted := report.Cost("from "+name+" of the leader until another has written a status", "ms")
	b.Trial(func(t *harness.Trial) {
		in := t.Install(2, 1)
		leader, standby := in.ControlPlanes[0], in.ControlPlanes[1]
		for round := range b.Rounds {
			harness.SleepBeforeFault()
			must.Do(t, errors.Join(leader.WaitMetric(1, leads), standby.WaitMetric(0, leads)))
			began := time.Now()
			must.Do(t, leader.Signal(signal))
			must.Do(t, harness.PollEvery(harness.PollPause, func() error {
				if leading, err := standby.Metric(leads); err != nil || leading == 1 {
					return err
				}
				return errors.New("the other replica does not lead")
			}))
			out.Add(elected, report.Milliseconds(time.Since(began)))
			createAndAwaitStatus(t, in.API, fmt.Sprint("w", round))
			out.Add(acted, report.Milliseconds(time.Since(began)))

			must.Get(leader.Wait())(t)
			must.Do(t, leader.Start())
			leader, standby = standby, leader
		}
	})
	out.Limit(acted, limit)
}

// createAndAwaitStatus shows that there is a leader, since only a leader writes a status.
func createAndAwaitStatus(t *harness.Trial, client *restapi.Client, name string) {
	must.Do(t, harness.Put(client, harness.Workload(name, harness.Backend{Port: 80}.HTTP("web"))))
	must.Do(t, harness.PollEvery(harness.PollPause, func() error {
		w, err := client.Get(context.Background(), harness.Namespace, name)
		if err == nil && w.Status.ObservedGeneration == 0 {
			return fmt.Errorf("%s has no status", name)
		}
		return err
	}))
}
