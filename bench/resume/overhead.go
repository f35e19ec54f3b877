//go:build linux

package resume

import (
	"fmt"
	"time"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

const (
	off = "--resume-timeout=0"
	// The difference is small, so the two sides take many short turns.
	turns = 6
)

// clients name the two ways in, in the order of a side's addresses.
var clients = []string{"plain TCP", "warren forward"}

// A probe takes one sample of its metric in about d.
type probe struct {
	metric report.Metric
	limit  float64
	sample func(addr string, d time.Duration) (float64, []error)
}

var probes = []probe{
	{report.Rate("one stream, down", "Gbit/s"), 0.95, transfer((*load.Client).Download)},
	{report.Rate("one stream, up", "Gbit/s"), 0.95, transfer((*load.Client).Upload)},
	{report.Cost("64-byte echo, median", "µs"), 1.05, func(addr string, d time.Duration) (float64, []error) {
		got := load.RepeatOn(1, d, (*load.Client).Echo, addr)
		return report.Median(got.Latencies) * 1e3, got.Errs
	}},
}

func transfer(direction load.Direction) func(string, time.Duration) (float64, []error) {
	return func(addr string, d time.Duration) (float64, []error) {
		_, rate, err := load.Transfer(addr, d, direction)
		return rate / 1e9, []error{err}
	}
}

func (p probe) metricFor(client string) report.Metric {
	m := p.metric
	m.Label = client + ", " + m.Label
	return m
}

// A side is an installation that resumes connections, or one that does not.
type side struct {
	addrs []string
	out   report.Column
}

func measureOverhead(b *harness.Bench) {
	b.Paragraph("What resuming costs on loopback. Two installations take %d turns in each round, and one of them has `%s`.", turns, off)
	var table report.Table
	for _, system := range b.Systems.Select(systems...) {
		base := system + " " + off
		b.EachRound(func(t *harness.Trial, _ int) {
			t.NewLab(0) // It brings up the loopback interface of the suite's network namespace.
			backend := t.StartBackend(rig.Host{})
			sides := []side{startSide(t, system, backend, table.Column(system)), startSide(t, system, backend, table.Column(base), off)}
			for client := range clients {
				for _, p := range probes {
					p.compare(sides, client, b.Duration/3)
				}
			}
		})
		for _, client := range clients {
			for _, p := range probes {
				table.Column(system).LimitRatio(p.metricFor(client), base, p.limit)
			}
		}
	}
	b.Print(&table)
}

func startSide(t *harness.Trial, system string, backend harness.Backend, out report.Column, flags ...string) side {
	in := t.Install(1, 1)
	g := in.Gateways[0]
	// Both sides restart their gateway, so that the flags are all that differs.
	g.Kill()
	g.Command.Args = append(g.Command.Args, flags...)
	must.Do(t, g.Start())
	endpoint, agent := in.Expose(backend, g)
	agent.Transport = harness.Transport(system)
	must.Get(t.Connect(agent))(t)
	t.Eventually(endpoint.Check)

	port := must.Get(t.Ports(1))(t)
	forward := in.CLI.Command(append([]string{"forward", "work/tcp", fmt.Sprint(port), "--token", endpoint.Token}, flags...)...)
	must.Do(t, must.Get(t.Start(forward))(t).WaitLog("Forwarding"))
	return side{[]string{endpoint.TCP, rig.Loopback(port)}, out}
}

// compare records each side's median, after a first turn that only warms up.
func (p probe) compare(sides []side, client int, d time.Duration) {
	samples, errs := make([][]float64, len(sides)), make([][]error, len(sides))
	for turn := range turns + 1 {
		for _, i := range harness.Rotated([]int{0, 1}, turn) {
			sample, failures := p.sample(sides[i].addrs[client], d)
			samples[i], errs[i] = append(samples[i], sample), append(errs[i], failures...)
		}
	}
	for i, s := range sides {
		s.out.Add(p.metricFor(clients[client]), report.Median(samples[i][1:]), errs[i]...)
	}
}
