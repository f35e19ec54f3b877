// Package ports measures how soon a port that starts to listen is shown, and what looking for ports costs.
package ports

import (
	"fmt"
	"net"
	"time"

	"github.com/prometheus/procfs"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// Suite needs Linux, where an agent can list the ports.
var Suite = harness.Suite{Name: "found-ports", Rows: []string{"found"}, Systems: []string{harness.WarrenWSS}, Run: run}

const (
	// portsPerRound stays within the burst of changes that a gateway passes on at once.
	portsPerRound = 8
	idleTime      = 8 * time.Second

	manifest = `{apiVersion: frp.byai.io/v1beta1, kind: RDEAgent, metadata: {name: finder}, spec: {owner: bench, autoPorts: %d,
  services: [{name: ssh, protocol: SSH}]}}`
)

var (
	untilShown = report.Cost("from listening to a link in warren get", "ms")
	notLooking = report.Cost("an idle agent's processor time in a second, without autoPorts", "µs")
	looking    = report.Cost("the same with autoPorts", "µs")
)

func run(b *harness.Bench) {
	b.Paragraph("A round opens %d ports, one after another, beside an agent under `warrend up`.", portsPerRound)
	var table report.Table
	out := table.Column(harness.WarrenWSS)
	b.EachRound(func(t *harness.Trial, _ int) {
		in := must.Get(t.Up(rig.Options{}))(t)
		first := must.Get(t.Ports(portsPerRound))(t)
		must.Do(t, in.CLI.Apply(fmt.Sprintf(manifest, 0)))
		agent := in.Agent(must.Get(in.CLI.Token("agent", "finder"))(t))
		agent.Flags = []string{"--allow-ports", fmt.Sprintf("%d-%d", first, first+portsPerRound-1)}
		process := must.Get(t.Connect(agent))(t)
		out.Add(notLooking, idleCost(t, process))
		must.Do(t, in.CLI.Apply(fmt.Sprintf(manifest, portsPerRound)))
		out.Add(looking, idleCost(t, process))

		var delays []float64
		for port := first; port < first+portsPerRound; port++ {
			// The agent has only just looked. These pauses spread the ports over its interval.
			time.Sleep(time.Duration(port-first) * time.Second / portsPerRound)
			began := time.Now()
			t.CleanupErr(must.Get(net.Listen("tcp", rig.Loopback(port)))(t).Close)
			must.Get(in.CLI.Wait("finder", func(a rig.RDEAgent) bool { return len(a.Status.Ports) > port-first }))(t)
			delays = append(delays, report.Milliseconds(time.Since(began)))
		}
		out.AddPercentiles(untilShown, delays)
	})
	out.Limit(untilShown.Median(), 2000)
	b.Print(&table)
}

// idleCost reads the scheduler's statistics, because Usage counts only in steps of 10 ms.
func idleCost(t *harness.Trial, agent *rig.Process) float64 {
	microseconds := func() (sum float64) {
		for _, thread := range must.Get(procfs.AllThreads(agent.PID()))(t) {
			sum += float64(must.Get(thread.Schedstat())(t).RunningNanoseconds) / 1000
		}
		return sum
	}
	time.Sleep(harness.Settle)
	before := microseconds()
	time.Sleep(idleTime)
	return (microseconds() - before) / idleTime.Seconds()
}
