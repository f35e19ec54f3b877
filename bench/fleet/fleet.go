// Package fleet measures one gateway with thousands of agents: its memory, its idle
// processor time, and how soon it serves them all after a restart.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/agent"
	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/internal/restapi"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// Suite is the fleet suite.
var Suite = harness.Suite{Name: "fleet", Rows: []string{"fleet"}, Systems: systems, Run: run}

const (
	// agentsPerProcess leaves each agent descriptors for its tunnel and a connection to the backend.
	agentsPerProcess = 5000
	// settle lets the reports and endpoints of a new fleet come to rest.
	settle = 5 * time.Second
	// idleWindow is long enough to hold several rounds of keep-alives.
	idleWindow = 10 * time.Second
)

var (
	systems = []string{harness.WarrenWSS, harness.WarrenQUIC}

	perAgent      = report.Cost("further gateway memory per connected agent", "KB")
	restartServed = report.Cost("from kill -9 until each has answered a request", "s")
)

// A fleet is many workloads on one gateway.
type fleet struct {
	*harness.Installation
	t             *harness.Trial
	out           report.Column
	gateway       *rig.Gateway
	transport     string
	hosts, tokens []string
	agents        []*rig.Process
}

func run(b *harness.Bench) {
	b.Paragraph("%d workloads with one HTTP service each, and their agents, on one gateway. Only the restart is repeated.", b.FleetSize)
	var table report.Table
	for _, system := range b.Systems.Select(systems...) {
		// Asking for warren-quic by name is as good as -fleet-quic.
		if system == harness.WarrenQUIC && !b.FleetQUIC && len(b.Systems) == 0 {
			continue
		}
		out := table.Column(system)
		b.Trial(func(t *harness.Trial) {
			in, gateway := t.InstallFor(system)
			f := &fleet{Installation: in, t: t, out: out, gateway: gateway, transport: harness.Transport(system)}
			configured := f.configure(b.FleetSize)
			f.connect()
			f.measureIdle(configured)
			for range b.Rounds {
				f.measureRestart()
			}
		})
		out.Limit(perAgent, 100)
		out.Limit(restartServed, 15)
	}
	b.Print(&table)
}

func (f *fleet) gatewayUsageAfter(pause time.Duration) harness.Usage {
	time.Sleep(pause)
	return f.t.Usage(f.gateway.Process)
}

// configure creates the RDEAgents, and returns the memory of a gateway that knows them.
func (f *fleet) configure(size int) float64 {
	backend := f.t.StartBackend(rig.Host{})
	empty := f.gatewayUsageAfter(harness.Settle).Memory
	f.hosts, f.tokens = make([]string, size), make([]string, size)
	began := time.Now()
	f.CallEach(size, func(client *restapi.Client, n int) error {
		w := harness.Workload(fmt.Sprint("w", n), backend.HTTP("web"))
		f.hosts[n] = w.Host("web", "localhost")
		err := harness.Put(client, w)
		if err == nil {
			f.tokens[n], err = client.CreateAgentToken(context.Background(), w.Namespace, w.Name)
		}
		return err
	})
	f.out.Add(report.Rate("RDEAgents created, each with a token", "/s"), float64(size)/time.Since(began).Seconds())

	// The gateway carried those calls, whose garbage is no cost of configuration.
	f.gateway.Kill()
	must.Do(f.t, f.gateway.Start())
	configured := f.gatewayUsageAfter(settle).Memory
	f.out.Add(report.Cost("memory of an empty gateway", "MB"), empty/1e6)
	f.out.Add(report.Cost("gateway memory per configured workload", "KB"), (configured-empty)/float64(size)/1e3)
	return configured
}

func (f *fleet) connect() {
	for tokens := range slices.Chunk(f.tokens, agentsPerProcess) {
		path := must.Get(f.t.WriteFile("tokens", []byte(strings.Join(tokens, "\n"))))(f.t)
		f.agents = append(f.agents, must.Get(f.t.Start(f.t.Child("agents", f.gateway.Agent("").Server, f.CAFile, f.transport, path)))(f.t))
	}
	f.t.Eventually(f.checkConnected)
}

func (f *fleet) checkConnected() error {
	connected, err := f.gateway.Metric("warren_gateway_agents", "transport="+f.transport)
	if err == nil && int(connected) != len(f.tokens) {
		err = fmt.Errorf("%.0f of %d agents are connected", connected, len(f.tokens))
	}
	for _, p := range f.agents {
		err = errors.Join(err, p.Alive())
	}
	return errors.Join(err, f.gateway.Alive())
}

func (f *fleet) measureIdle(configured float64) {
	before, began := f.gatewayUsageAfter(settle), time.Now()
	after, window := f.gatewayUsageAfter(idleWindow), time.Since(began)
	control := f.t.Usage(f.ControlPlanes[0].Process)
	f.out.Add(perAgent, (after.Memory-configured)/float64(len(f.tokens))/1e3, f.checkConnected())
	f.out.Add(report.Cost("memory of the gateway with all connected", "MB"), after.Memory/1e6)
	f.out.Add(report.Cost("memory of the control plane then", "MB"), control.Memory/1e6)
	f.out.Add(report.Cost("gateway CPU with all idle", "% of a core"), 100*(after.CPU-before.CPU)/window.Seconds())
}

// measureRestart requests the pages only once all agents are back, so its last figure
// is too long by the time that so many requests take.
func (f *fleet) measureRestart() {
	began := time.Now()
	f.gateway.Kill()
	must.Do(f.t, f.gateway.Start())
	f.out.Add(report.Cost("from kill -9 until the gateway is ready again", "s"), time.Since(began).Seconds())
	err := rig.Poll(rig.Timeout, f.checkConnected)
	f.out.AddErrors(restartServed, err)
	must.Do(f.t, err)
	f.out.Add(report.Cost("from kill -9 until all are connected", "s"), time.Since(began).Seconds())
	pool := load.NewPool(harness.Workers, rig.Timeout, f.gateway.Addr(f.HTTPPort))
	errs := load.Each(harness.Workers, len(f.hosts), func(worker, n int) error { return pool.Do(worker, n, load.Get(f.hosts[n], "")) })
	pool.Close()
	f.out.Add(restartServed, time.Since(began).Seconds(), errs...)
	// Agents take a connection that ends at once for a failed attempt, and back off.
	time.Sleep(harness.Steady)
}

// RunAgents runs an agent for each token in a file, until one of them fails.
func RunAgents(args []string) error {
	if len(args) != 4 {
		return errors.New("usage: agents SERVER CA-FILE TRANSPORT TOKENS-FILE")
	}
	tokens, err := os.ReadFile(args[3])
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	agents, ctx := errgroup.WithContext(context.Background())
	for token := range strings.FieldsSeq(string(tokens)) {
		a, err := agent.New(agent.Config{Server: args[0], CAFile: args[1], Transport: args[2], Token: token, Logger: log})
		if err != nil {
			return err
		}
		agents.Go(func() error { return a.Run(ctx) })
	}
	return agents.Wait()
}
