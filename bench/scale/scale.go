// Package scale shows that a gateway's costs do not grow with its connections or its routes.
package scale

import (
	"fmt"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// Suite is the scale suite.
var Suite = harness.Suite{Name: "scale", Rows: []string{"connections", "routes"}, Systems: []string{harness.WarrenWSS}, Run: run}

const (
	// flat allows for the noise between two measurements of one cost.
	flat              = 1.1
	routesPerWorkload = 10
)

var (
	heldOpen    = report.Rate("connections that were open at once and answered twice", "in all")
	openingCost = harness.CPUCost("opening one")
	echoCost    = harness.CPUCost("an echo on 64 more")
)

// Each step raises the number of open connections. Only those that have a name are reported.
var steps = []struct {
	name  string
	total int
}{{"", 1000}, {"from 1,000 to 3,000", 3000}, {"", 8000}, {"from 8,000 to 10,000", 10000}, {"from 10,000 to 15,000", 15000}}

func run(b *harness.Bench) {
	if b.Rows.Has("connections") {
		measureConnections(b)
	}
	if b.Rows.Has("routes") {
		measureRoutes(b)
	}
}

func measureConnections(b *harness.Bench) {
	b.Paragraph("One gateway and one agent take on more and more TCP connections. Processor time is that of both.")
	var table report.Table
	few, many, most := steps[1], steps[3], steps[4]
	b.EachRound(func(t *harness.Trial, _ int) {
		tunnel := t.StartWarren(harness.WarrenWSS, t.StartBackend(rig.Host{}))
		t.Eventually(tunnel.Ready)
		for _, step := range steps {
			out := table.Column(step.name)
			if step.name == "" {
				out = new(report.Table).Column("not reported") // A connection that failed is missing at the end.
			}
			cost, _ := t.OpenIdle(tunnel, step.total, out)
			out.Add(openingCost, cost)
			t.RunLoad(tunnel, harness.EchoLoad, echoCost, b.Duration, out)
		}
		answered, errs := tunnel.FinishIdle()
		table.Column(most.name).Add(heldOpen, float64(answered), errs...)
	})
	table.Column(most.name).Limit(heldOpen, float64(most.total))
	for _, m := range []report.Metric{openingCost, echoCost, harness.GatewayPerConnection, harness.AgentPerConnection} {
		table.Column(many.name).LimitRatio(m, few.name, flat)
	}
	b.Print(&table)
}

func measureRoutes(b *harness.Bench) {
	const few, many = 10, 30000
	b.Paragraph("Each column is an installation with that many HTTP hosts, %d to an RDEAgent. Requests go to one of them.", routesPerWorkload)
	var table report.Table
	b.Trial(func(t *harness.Trial) {
		tunnels := map[int]*harness.Tunnel{few: startWithRoutes(t, few), many: startWithRoutes(t, many)}
		for round := range b.Rounds {
			for _, count := range harness.Rotated([]int{few, many}, round) {
				t.RunLoad(tunnels[count], harness.HTTPLoad, harness.RequestCost, b.Duration, table.Column(report.Count(count)))
			}
		}
	})
	table.Column(report.Count(many)).LimitRatio(harness.RequestCost, report.Count(few), flat)
	b.Print(&table)
}

// startWithRoutes returns once the gateway knows every host.
func startWithRoutes(t *harness.Trial, count int) *harness.Tunnel {
	in := t.InstallLarge(1)
	var services []crds.Service
	for i := range routesPerWorkload {
		services = append(services, in.Backend.HTTP(fmt.Sprint("web", i)))
	}
	in.Grow(count/routesPerWorkload-1, func(int) []crds.Service { return services })
	// Changes reach the gateway in order, and this is the last.
	live, g := harness.LiveWorkload(services...), in.Gateways[0]
	must.Do(t, harness.Put(in.API, live))
	endpoint := load.Endpoint{HTTP: g.Addr(in.HTTPPort), Host: live.Host(services[0].Name, harness.Domain)}
	t.Eventually(endpoint.CheckHTTP)
	return &harness.Tunnel{Endpoint: endpoint, Gateways: []*rig.Process{g.Process}, Agents: []*rig.Process{in.Agent}}
}
