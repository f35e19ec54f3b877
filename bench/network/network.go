//go:build linux

// Package network measures a tunnel between network namespaces: over a long link
// with and without loss, and when its gateway is silently cut off.
package network

import (
	"fmt"
	"sync"
	"time"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

// Suite is the network suite.
var Suite = harness.Suite{
	Name:    "network",
	Rows:    append(harness.Names(linkRows, func(r linkRow) string { return r.name }), partitionRow),
	Systems: []string{harness.NoTunnel, harness.WarrenWSS, harness.WarrenQUIC},
	Run: harness.Isolated(func(b *harness.Bench) {
		measureLink(b)
		if b.Rows.Has(partitionRow) {
			measurePartition(b)
		}
	}),
}

// install runs a gateway on each host, and a control plane on a new one. The
// certificate names public, so agents and the API's clients must go there.
func install(t *harness.Trial, lab *netlab.Lab, public *netlab.Host, gateways ...rig.Host) *harness.Installation {
	site := must.Get(t.NewSite(30))(t)
	flags := []string{"--default-tcp-access", "public", "--public-url", fmt.Sprint("https://", public.IP, ":", site.HTTPSPort)}
	return t.InstallOn(lab.IP(), rig.Options{Site: site, Flags: flags}, []rig.Host{must.Get(lab.AddHost())(t).Host}, gateways...)
}

const (
	partitionRow = "gateway-partition"
	// userInterval is how often a new user tries while the agent is away.
	userInterval = 100 * time.Millisecond
)

func measurePartition(b *harness.Bench) {
	b.Paragraph("An idle agent's gateway loses all its packets. From that moment the balancer sends new flows to a live one, "+
		"and a user connects to a third gateway every %v.", userInterval)
	untilServed := report.Cost("from a silent partition of the agent's gateway until a user is served", "ms")
	var table report.Table
	for _, system := range b.Systems.Select(harness.WarrenWSS, harness.WarrenQUIC) {
		out := table.Column(system)
		b.EachRound(func(t *harness.Trial, _ int) {
			out.Add(untilServed, report.Milliseconds(partitionGateway(t, harness.Transport(system))))
		})
		out.Limit(untilServed, 15000)
	}
	b.Print(&table)
}

// partitionGateway returns how long it took until a user was served again.
func partitionGateway(t *harness.Trial, transport string) time.Duration {
	lab, hosts := t.NewLab(5)
	work, balancer, entry, holder, spare := hosts[0], hosts[1], hosts[2], hosts[3], hosts[4]
	in := install(t, lab, balancer, entry.Host, holder.Host, spare.Host)
	must.Do(t, balancer.Balance("tcp", in.HTTPSPort, holder))
	endpoint, agent := in.Expose(t.StartBackend(work.Host), in.Gateways[0])

	protocol := map[string]string{"websocket": "tcp", "quic": "udp"}[transport]
	must.Do(t, balancer.Balance(protocol, in.HTTPSPort, holder))
	agent.Host, agent.Server, agent.Transport = work.Host, fmt.Sprint("wss://", balancer.IP, ":", in.HTTPSPort), transport
	must.Get(t.Connect(agent))(t)
	t.Eventually(endpoint.Check)
	must.Do(t, balancer.Balance(protocol, in.HTTPSPort, spare))
	harness.SleepBeforeFault()
	must.Do(t, in.Gateways[1].WaitMetric(1, "warren_gateway_agents"))

	began := time.Now()
	t.CleanupErr(must.Get(lab.CutOff(holder))(t).Heal)
	return must.Get(firstServed(endpoint.TCP))(t).Sub(began)
}

// firstServed returns when the first user was served. Users do not wait for each other,
// because the early ones are stuck on their way to the lost gateway.
func firstServed(addr string) (time.Time, error) {
	var users sync.WaitGroup
	defer users.Wait()
	served := make(chan time.Time, rig.Timeout/userInterval)
	for range cap(served) {
		users.Go(func() {
			if load.EchoOnce(addr, 0) == nil {
				served <- time.Now()
			}
		})
		select {
		case first := <-served:
			return first, nil
		case <-time.After(userInterval):
		}
	}
	return time.Time{}, fmt.Errorf("nobody was served in %v", rig.Timeout)
}
