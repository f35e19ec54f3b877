// Package sleep measures what a wake adds to a command's start, and how many writes
// to etcd it takes to keep a workload awake.
package sleep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// Suite is the sleep suite.
var Suite = harness.Suite{Name: "sleep", Rows: []string{"wake", "writes"}, Systems: systems, Run: run}

const (
	// Wakes go round several workloads that are each idle for a ttl in between. One
	// that cycled faster would run into the gateway's pacing of its agent's reports.
	workloadCount = 12
	wakeTTL       = time.Second
	// directStarts is how often a round starts the command without Warren.
	directStarts = 30

	writesTTL = 2 * time.Second
	// writesSpan is how many times the ttl a round of the writes row lasts.
	writesSpan = 5
)

var (
	systems = []string{harness.WarrenWSS, harness.WarrenQUIC, harness.WarrenMesh}

	addedByWake = report.Cost("added to that by a wake", "ms")
	untilWoken  = report.Cost("from a connection until the leader has decided", "ms")
)

func run(b *harness.Bench) {
	b.Paragraph("The workloads are supervised commands. A round is %d wakes, one at a time, each from the user's dial to the end of the answer, "+
		"less the median of %d starts without Warren; so the command's own spread counts against Warren. A decision is timed when a watch of etcd has it. "+
		"This etcd does not sync to disk. Writes are all of etcd's transactions, status included, over %d times a `ttl` of %v.",
		b.Wakes, directStarts, writesSpan, writesTTL)
	var table report.Table
	if b.Rows.Has("wake") {
		for _, system := range b.Systems.Select(systems...) {
			out := table.Column(system)
			b.Trial(func(t *harness.Trial) { measureWakes(t, system, b.Rounds, b.Wakes, out) })
			out.Limit(addedByWake.Median(), 50)
			out.Limit(addedByWake.P99(), 150)
			out.Limit(untilWoken.P99(), 100)
		}
	}
	// The writes do not depend on the transport.
	if b.Rows.Has("writes") && b.Systems.Has(harness.WarrenWSS) {
		out := table.Column(harness.WarrenWSS)
		b.Trial(func(t *harness.Trial) { countWrites(t, b.Rounds, out) })
		for _, traffic := range trafficPatterns {
			out.Limit(traffic.writes, 5)
		}
	}
	b.Print(&table)
}

// A workload is a backend that an agent stops and starts.
type workload struct {
	uid string
	// front is its TCP service at a gateway, and back the same at the backend.
	front, back string
}

// start installs a system with so many workloads, and watches its decisions.
func start(t *harness.Trial, system string, count int, ttl time.Duration) (workloads []workload, _ *decisionWatch) {
	in, entry := t.InstallFor(system)
	decisions := watchDecisions(t, in.EtcdURL)
	for i := range count {
		backend, command := t.NewBackend()
		w := harness.Workload(fmt.Sprint("sleeper", i), backend.HTTP("web"), backend.TCP("tcp", in.FirstTCPPort+i))
		w.Spec.TTL = new(intstr.FromString(ttl.String()))
		agent := in.Declare(w)
		agent.Transport, agent.Flags = harness.Transport(system), append([]string{"--", command.Program}, command.Args...)
		must.Get(t.Connect(agent))(t)
		stored := must.Get(in.API.Get(context.Background(), w.Namespace, w.Name))(t)
		workloads = append(workloads, workload{string(stored.UID), entry.Addr(in.FirstTCPPort + i), rig.Loopback(backend.Port)})
		t.Eventually(func() error { return load.EchoOnce(workloads[i].front, 0) })
	}
	return workloads, decisions
}

func measureWakes(t *harness.Trial, system string, rounds, wakes int, out report.Column) {
	workloads, decisions := start(t, system, workloadCount, wakeTTL)
	for range rounds {
		ownStart := timeDirectStarts(t)
		var added, decided []float64
		var errs []error
		for n := range wakes {
			w := workloads[n%len(workloads)]
			must.Do(t, harness.PollEvery(harness.PollPause, func() error { return w.checkAsleep(decisions) }))
			began := time.Now()
			if err := load.EchoOnce(w.front, n); err != nil {
				errs = append(errs, err)
				continue
			}
			added = append(added, report.Milliseconds(time.Since(began))-ownStart)
			decided = append(decided, report.Milliseconds(must.Get(decisions.awaitWake(w.uid, began))(t).Sub(began)))
		}
		out.Add(report.Cost("the command's own start-up", "ms").Median(), ownStart)
		out.AddPercentiles(addedByWake, added, errs...)
		out.AddPercentiles(untilWoken, decided, errs...)
	}
}

// checkAsleep returns nil once the command is gone, so that a wake has to start it.
func (w workload) checkAsleep(decisions *decisionWatch) error {
	if phase := decisions.last(w.uid).phase; phase != sleep.Asleep {
		return fmt.Errorf("an idle workload is in the phase %q", phase)
	}
	if conn, err := load.Dial(w.back, 0); err == nil {
		conn.Close()
		return errors.New("the command of a sleeping workload still listens")
	}
	return nil
}

// timeDirectStarts returns the median of the milliseconds from starting the command
// until it has served a connection.
func timeDirectStarts(t *harness.Trial) float64 {
	backend, command := t.NewBackend()
	var times []float64
	for range directStarts {
		began := time.Now()
		p := must.Get(t.Start(command))(t)
		must.Do(t, harness.PollEvery(200*time.Microsecond, func() error { return cmp.Or(p.Alive(), load.EchoOnce(rig.Loopback(backend.Port), 0)) }))
		times = append(times, report.Milliseconds(time.Since(began)))
		p.Kill()
	}
	return report.Median(times)
}

// Each pattern keeps a workload awake. An agent reports a pause once it has lasted a
// quarter of the ttl, so both of the pauses here are long enough to cost writes.
var trafficPatterns = []struct {
	writes report.Metric
	send   func(addr string, d time.Duration) []error
}{
	{writesWith("new connections, 64 at a time"), func(addr string, d time.Duration) []error { return load.Connect(addr, d-load.WarmUp).Errs }},
	{writesWith("a connection every third of a `ttl`"), connectEvery(writesTTL / 3)},
	{writesWith("a connection every five sixths of a `ttl`"), connectEvery(writesTTL * 5 / 6)},
}

func writesWith(traffic string) report.Metric {
	return report.Cost("etcd writes with "+traffic, "per `ttl`")
}

// connectEvery returns traffic that ends with a connection, so that what follows it
// finds the workload awake.
func connectEvery(pause time.Duration) func(string, time.Duration) []error {
	return func(addr string, d time.Duration) (errs []error) {
		began := time.Now()
		for n := range (d + pause - 1) / pause {
			time.Sleep(time.Until(began.Add((n + 1) * pause)))
			errs = append(errs, load.EchoOnce(addr, int(n)))
		}
		return errs
	}
}

func countWrites(t *harness.Trial, rounds int, out report.Column) {
	workloads, decisions := start(t, harness.WarrenWSS, 1, writesTTL)
	w := workloads[0]
	for _, traffic := range trafficPatterns {
		// This uses up the agent's allowance for a burst of reports, and lets the last pattern wear off.
		must.Do(t, cmp.Or(traffic.send(w.front, 2*writesTTL)...))
		for range rounds {
			before, began := decisions.revision(t), time.Now()
			errs := traffic.send(w.front, writesSpan*writesTTL)
			writes := decisions.revision(t) - before
			if decisions.last(w.uid).revision > before {
				errs = append(errs, errors.New("the leader took the workload for idle"))
			}
			out.Add(traffic.writes, float64(writes)*writesTTL.Seconds()/time.Since(began).Seconds(), errs...)
		}
	}
}
