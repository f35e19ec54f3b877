// Package tunnel compares Warren's tunnel with its peers on loopback: throughput,
// latency, processor time and memory.
package tunnel

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
)

// Suite is the tunnel suite.
var Suite = harness.Suite{
	Name:    "tunnel",
	Rows:    append(harness.Names(loads, func(l row) string { return l.name }), "memory"),
	Systems: harness.Names(systems, func(s system) string { return s.name }),
	Run:     run,
}

func run(b *harness.Bench) {
	installed := listSystems(b)
	b.Paragraph("Each load runs for %v after %v of warming up. Processor time is that of the tunnel's two ends. "+
		"Memory is the growth of the resident set of new processes over %d connections that have each carried a message.",
		b.Duration, load.WarmUp, b.IdleConnections)
	table := &report.Table{Base: frpTCP}
	for round := range b.Rounds {
		if !measureRound(b, table, harness.Rotated(installed, round)) {
			break
		}
	}
	addTargets(table, b.Bin)
	b.Print(table)
	charted := []report.Metric{downRate, upRate, harness.EchoRate, echoLatency, connectRate, harness.HTTPRate, harness.GatewayPerConnection, harness.AgentPerConnection, idleAgent}
	// Beside no tunnel at all, the other bars would be too short to compare.
	chart, err := table.Chart(charted, harness.NoTunnel, harness.WarrenMesh)
	b.Check("saving the chart", cmp.Or(err, b.Save("tunnel.svg", chart)))
}

// listSystems prints the chosen systems, and returns those that are installed.
func listSystems(b *harness.Bench) (installed []system) {
	b.Record.Versions = map[string]string{}
	var rows [][]string
	for _, s := range systems {
		if !b.Systems.Has(s.name) {
			continue
		}
		version, err := s.version(b.Bin)
		b.Record.Versions[s.name] = version
		if err == nil {
			installed = append(installed, s)
		} else {
			b.Record.Versions[s.name], version = "absent", "**absent**: "+err.Error()
		}
		rows = append(rows, []string{s.name, s.about, version})
	}
	b.PrintRows([]string{"Contender", "Set-up", "Version"}, rows)
	return installed
}

// measureRound measures everything once, on new processes. The systems take
// turns within each load, so that figures to be compared are seconds apart.
func measureRound(b *harness.Bench, table *report.Table, installed []system) bool {
	chosen := slices.DeleteFunc(slices.Clone(loads), func(l row) bool { return !b.Rows.Has(l.name) })
	ok := len(chosen) == 0 || b.Trial(func(t *harness.Trial) {
		var tunnels []*harness.Tunnel
		for _, s := range installed {
			tunnels = append(tunnels, s.open(t))
		}
		for _, l := range chosen {
			for i, s := range installed {
				t.RunLoad(tunnels[i], l.run, l.cost, b.Duration, table.Column(s.name))
			}
		}
	})
	for _, s := range installed {
		if ok && b.Rows.Has("memory") && s.name != harness.NoTunnel {
			ok = b.Trial(func(t *harness.Trial) { measureMemory(t, s, b.IdleConnections, table.Column(s.name)) })
		}
	}
	return ok
}

// measureMemory starts a system anew, because a heap that has been under load
// has room to take connections without growing.
func measureMemory(t *harness.Trial, s system, count int, out report.Column) {
	tunnel := s.open(t)
	_, agentMemory := t.OpenIdle(tunnel, count, out)
	// A tunnel that had dropped its connections would seem to need little memory.
	_, errs := tunnel.FinishIdle()
	out.AddErrors(harness.GatewayPerConnection, errs...)
	out.AddErrors(harness.AgentPerConnection, errs...)
	out.Add(idleAgent, agentMemory/1e6)
}

func addTargets(table *report.Table, bin string) {
	wss := table.Column(harness.WarrenWSS)
	against := func(column report.Column, base string, limit float64, metrics ...report.Metric) {
		for _, m := range metrics {
			column.LimitRatio(m, base, limit)
		}
	}
	against(wss, frpTCP, 2, downRate, upRate, harness.EchoRate)
	against(wss, frpTCP, 0.75, echoLatency)
	against(wss, frpTCP, 2.5, connectRate)
	against(wss, frpTCP, 4, harness.HTTPRate)
	against(wss, frpTCP, 0.25, harness.HTTPTail)
	against(wss, frpTCP, 0.5, harness.GatewayPerConnection, harness.AgentPerConnection)
	against(wss, frpTCP, 0.75, idleAgent)
	for _, m := range []report.Metric{downRate, upRate, harness.EchoRate, connectRate} {
		// A peer that was not measured has the median NaN, which compares as the lowest.
		best := slices.MaxFunc(tunnelPeers, func(a, b string) int {
			return cmp.Compare(report.Median(table.Column(a).Cell(m).Samples), report.Median(table.Column(b).Cell(m).Samples))
		})
		wss.LimitRatio(m, best, 1)
		table.Targets[len(table.Targets)-1].Name = harness.WarrenWSS + " against the best tunnel peer present, " + best + ": " + m.Label
	}
	against(wss, ratholeTCP, 1, echoLatency)
	against(wss, sshReverse, 1, echoLatency)
	against(wss, twoEnvoys, 1, downRate, upRate, harness.HTTPRate)
	wss.Limit(privateRate, 0.9)
	against(table.Column(harness.WarrenQUIC), frpQUIC, 1.2, downRate, upRate, harness.EchoRate)
	for _, l := range []datagramLoad{smallDatagrams, largeDatagrams} {
		against(wss, frpTCP, 2, l.rate())
		against(wss, frpTCP, 1, l.answered())
		against(table.Column(harness.WarrenQUIC), frpQUIC, 2, l.rate())
		against(table.Column(harness.WarrenQUIC), frpQUIC, 1, l.answered())
	}
	against(wss, frpTCP, 1, pacedDatagrams.answered())
	against(table.Column(harness.WarrenMesh), harness.WarrenWSS, 0.5, downRate, upRate)
	size := report.Target{Name: "the size of warren-agent", AtMost: true, Limit: 15, Unit: " MB"}
	if program, err := os.Stat(filepath.Join(bin, "warren-agent")); err == nil {
		size.Got.Samples = []float64{float64(program.Size()) / 1e6}
	}
	table.Targets = append(table.Targets, size)
}
