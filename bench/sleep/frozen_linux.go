package sleep

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/engine"
)

// These suites measure the time from frozen to the first byte. The container's runs in a process of its own.
var (
	FrozenCommandSuite = harness.Suite{Name: "frozen-command", Rows: []string{"first-byte"}, Systems: []string{harness.WarrenWSS}, Run: func(b *harness.Bench) {
		runFrozen(b, startFrozenCommand)
	}}
	FrozenContainerSuite = harness.Suite{Name: "frozen-container", Rows: []string{"first-byte"}, Systems: []string{harness.WarrenWSS}, Run: func(b *harness.Bench) {
		b.WithEngine(func(e *engine.Engine) {
			runFrozen(b, func(t *harness.Trial) (*rig.Installation, func() bool) { return startFrozenContainer(t, e) })
		})
	}}
)

// frozenSpec is completed by the echo service's port and further fields.
const frozenSpec = `{apiVersion: frp.byai.io/v1beta1, kind: RDEAgent, metadata: {name: frozen}, spec: {owner: bench, sleepMode: freeze,
  ttl: 1s, quietBelow: 1Mi, services: [{name: echo, protocol: TCP, port: %d}], %s}}`

var (
	onNewConnection  = report.Cost("from frozen to the first byte on a new connection", "ms")
	onOpenConnection = report.Cost("from frozen to the first byte on an open connection", "ms")

	commandPID = regexp.MustCompile(`started the command.* pid=(\d+)`)
)

func runFrozen(b *harness.Bench, start func(*harness.Trial) (_ *rig.Installation, paused func() bool)) {
	wakes := max(b.Wakes/20, 1) // Each takes over two seconds.
	b.Paragraph("A round is %d wakes of an echo server under `warrend up`, each from the user's dial or write to the end of a short answer.", wakes)
	var table report.Table
	out := table.Column(harness.WarrenWSS)
	b.Trial(func(t *harness.Trial) {
		in, paused := start(t)
		for range b.Rounds {
			measureFrozen(t, in, paused, wakes, out)
		}
	})
	out.Limit(onNewConnection.Median(), 100)
	out.Limit(onOpenConnection.Median(), 100)
	b.Print(&table)
}

func startFrozenCommand(t *harness.Trial) (_ *rig.Installation, paused func() bool) {
	in := must.Get(t.Up(rig.Options{}))(t)
	backend, command := t.NewBackend()
	must.Do(t, in.CLI.Apply(fmt.Sprintf(frozenSpec, backend.Port, "")))
	agent := in.Agent(must.Get(in.CLI.Token("agent", "frozen"))(t))
	agent.Flags = append([]string{"--", command.Program}, command.Args...)
	process := must.Get(t.Connect(agent))(t)
	must.Do(t, process.WaitLog("started the command"))
	status := "/proc/" + commandPID.FindStringSubmatch(process.Log())[1] + "/status"
	return in, func() bool { return strings.HasPrefix(harness.ProcField(status, "State"), "T") }
}

func startFrozenContainer(t *harness.Trial, e *engine.Engine) (_ *rig.Installation, paused func() bool) {
	in := must.Get(e.Up(t.Rig))(t)
	must.Do(t, in.CLI.Apply(fmt.Sprintf(frozenSpec, 7000, fmt.Sprintf(`workloadContainer: {image: %q, command: [nc, -ll, -p, "7000", -e, cat]}`, engine.BusyBox))))
	return in, func() bool {
		return strings.TrimSpace(must.Get(e.Output("ps", "--quiet", "--filter", "status=paused"))(t)) != ""
	}
}

func measureFrozen(t *harness.Trial, in *rig.Installation, paused func() bool, wakes int, out report.Column) {
	addr := in.Addr(must.Get(in.CLI.WaitPhase("frozen", "Sleeping"))(t).Service("echo").Port)
	awaitPause := func() {
		t.Eventually(func() error {
			if !paused() {
				return errors.New("an idle workload is not paused")
			}
			return nil
		})
		time.Sleep(200 * time.Millisecond) // The status is written, and the engine's events are dealt with.
	}
	var onNew, onOpen []float64
	for n := range wakes {
		awaitPause()
		began := time.Now()
		c := must.Get(load.Dial(addr, rig.Timeout))(t)
		must.Do(t, c.Echo(n))
		onNew = append(onNew, report.Milliseconds(time.Since(began)))

		awaitPause()
		began = time.Now()
		must.Do(t, c.Echo(n))
		onOpen = append(onOpen, report.Milliseconds(time.Since(began)))
		c.Close()
	}
	out.AddPercentiles(onNewConnection, onNew)
	out.AddPercentiles(onOpenConnection, onOpen)
}
