// Package xds measures how soon a change reaches a gateway and Envoy as an installation
// grows, and what the configuration costs in memory.
package xds

import (
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// Suite is the xds suite.
var Suite = harness.Suite{Name: "xds", Rows: []string{"growth", "listeners"}, Systems: append([]string{harness.WarrenWSS}, envoys...), Run: run}

const gatewayChanges = 200

var (
	untilServed     = report.Cost("from apply until the route serves", "ms")
	sentPerChange   = report.Cost("sent to the gateway per change", "KB")
	controlMemory   = report.Cost("memory of the control plane", "MB")
	gatewayMemory   = report.Cost("memory of the gateway that carried the API's calls", "MB")
	newGatewayReady = report.Cost("a new gateway, from start until ready", "s")
)

// An installation has its live RDEAgent changed again and again.
type installation struct {
	*harness.LargeInstallation
	t       *harness.Trial
	changes int
}

func run(b *harness.Bench) {
	chosen := b.Systems.Select(envoys...)
	if len(chosen) > 0 {
		version, err := envoyVersion()
		if err != nil {
			version, chosen = "**absent**: "+err.Error(), nil
		}
		b.Paragraph("Envoy: %s. It is started once for each column, and gets %d changes.", version, envoyChanges)
	}
	if b.Rows.Has("growth") {
		measureGrowth(b, chosen)
	}
	if b.Rows.Has("listeners") && len(chosen) > 0 {
		measureListeners(b, chosen)
	}
}

func measureGrowth(b *harness.Bench, envoys []string) {
	b.Paragraph("One installation grows by RDEAgents with three HTTP services each and no agent. A change replaces the HTTP service of one more, whose agent is connected. "+
		"It is timed from the start of the PUT until the new host, asked every %v, returns the backend's page. A round has %d changes. etcd does not sync to disk.", probePause, gatewayChanges)
	var table report.Table
	columns := harness.Names(b.XDSSizes, func(size int) string { return report.Count(size) + " RDEAgents" })
	b.Trial(func(t *harness.Trial) {
		in := &installation{LargeInstallation: t.InstallLarge(1), t: t}
		services := []crds.Service{in.Backend.HTTP("web"), in.Backend.HTTP("api"), in.Backend.HTTP("docs")}
		for i, size := range b.XDSSizes {
			out := table.Column(columns[i])
			in.Grow(size, func(int) []crds.Service { return services })
			if b.Systems.Has(harness.WarrenWSS) {
				for range b.Rounds {
					in.measureChanges(out)
				}
				in.measureNewGateways(b.Rounds, out)
			}
			for _, envoy := range envoys {
				out.Prefix = envoy + ": " // The columns are sizes, so each Envoy gets rows of its own.
				in.measureEnvoy(envoy, 0, in.changeHTTP, out)
			}
		}
	})
	for i, name := range columns {
		column := table.Column(name)
		column.Limit(untilServed.P99(), 50)
		if i > 0 {
			column.LimitRatio(untilServed.P99(), columns[0], 2)
		}
		column.Limit(sentPerChange, 10)
		column.Limit(newGatewayReady, 3)
		column.Limit(controlMemory, 500)
		column.Limit(gatewayMemory, 250)
	}
	b.Print(&table)
}

// measureChanges counts on the gateway being the control plane's only proxy.
func (in *installation) measureChanges(out report.Column) {
	const sentBytes = "warren_xds_sent_bytes_total"
	t, control, g := in.t, in.ControlPlanes[0], in.Gateways[0]
	time.Sleep(harness.Settle)
	before := must.Get(control.Metric(sentBytes))(t)
	in.timeChanges(gatewayChanges, in.changeHTTP, g.IP, out)
	time.Sleep(harness.Settle)
	sent := must.Get(control.Metric(sentBytes))(t) - before
	if sent <= 0 {
		t.Fatalf("%s did not grow", sentBytes)
	}
	out.Add(sentPerChange, sent/gatewayChanges/1e3)
	out.Add(controlMemory, t.Usage(control.Process).Memory/1e6)
	out.Add(gatewayMemory, t.Usage(g.Process).Memory/1e6)
}

// measureNewGateways starts gateways one after another. Checking and stopping one
// is seconds of idle waiting, so that overlaps with the next one's start.
func (in *installation) measureNewGateways(rounds int, out report.Column) {
	t := in.t
	lastHost := harness.Workload(fmt.Sprint("w", in.Size-1)).Host("web", harness.Domain)
	var stopping errgroup.Group
	defer func() { out.AddErrors(newGatewayReady, stopping.Wait()) }()
	for round := range rounds {
		g := must.Get(in.NewGateway(rig.Options{Host: rig.Host{IP: fmt.Sprint("127.0.1.", round+1)}}))(t)
		began := time.Now()
		g.Process = must.Get(t.Start(g.Command))(t)
		must.Do(t, harness.PollEvery(harness.PollPause, g.Ready))
		out.Add(newGatewayReady, time.Since(began).Seconds())
		routed := make(chan error, 1)
		go func() {
			// An unknown host would get a 404. This one gets a 503 once the gateway has waited in vain for its agent.
			pool := load.NewPool(1, 0, g.Addr(in.HTTPPort))
			defer pool.Close()
			routed <- expectStatus(pool, lastHost, http.StatusServiceUnavailable)
		}()
		time.Sleep(harness.Settle)
		out.Add(report.Cost("memory of that new gateway", "MB"), t.Usage(g.Process).Memory/1e6)
		// A gateway that was killed would stay in Envoy's list for a while, so this one drains.
		stopping.Go(func() error { return errors.Join(<-routed, g.Stop(syscall.SIGTERM)) })
	}
}
