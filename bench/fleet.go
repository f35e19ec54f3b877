package main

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
	"github.com/warren-rde/warren/test/rig"
)

var fleetSuite = suite{name: "fleet", rows: []string{"fleet"}, contenders: []string{warrenWSS, warrenQUIC}, run: runFleet}

// transports are the agent's, by contender.
var transports = map[string]string{warrenWSS: "websocket", warrenQUIC: "quic"}

const (
	// agentsPerProcess leaves each agent descriptors for its tunnel and a
	// connection to the backend.
	agentsPerProcess = 5000
	fleetWorkers     = 32
	// fleetSettle lets the reports and endpoints of a new fleet come to rest.
	fleetSettle = 5 * time.Second
	// idleWindow is long enough to hold several rounds of keep-alives.
	idleWindow = 10 * time.Second
)

var (
	declareRate     = metric{label: "RDEAgents created, each with a token", unit: "/s"}
	emptyGateway    = metric{label: "memory of an empty gateway", unit: "MB", lowerIsBetter: true}
	perWorkload     = metric{label: "gateway memory per configured workload", unit: "KB", lowerIsBetter: true}
	perAgent        = metric{label: "further gateway memory per connected agent", unit: "KB", lowerIsBetter: true}
	fullGateway     = metric{label: "memory of the gateway with all connected", unit: "MB", lowerIsBetter: true}
	fullControl     = metric{label: "memory of the control plane then", unit: "MB", lowerIsBetter: true}
	idleCPU         = metric{label: "gateway CPU with all idle", unit: "% of a core", lowerIsBetter: true}
	restartReady    = metric{label: "from kill -9 until the gateway is ready again", unit: "s", lowerIsBetter: true}
	restartAdmitted = metric{label: "from kill -9 until all are connected", unit: "s", lowerIsBetter: true}
	restartServed   = metric{label: "from kill -9 until each has answered a request", unit: "s", lowerIsBetter: true}
)

// A fleet is many workloads on one gateway.
type fleet struct {
	*installation
	gateway       *rig.Gateway
	transport     string
	hosts, tokens []string
	agents        []*rig.Process
	record        recorder
}

func runFleet(b *bench) (err error) {
	b.printf("\n%s workloads with one HTTP service each, and their agents, on one gateway. Only the restart is repeated.\n", number(float64(b.fleetSize)))
	var res results
	var targets []target
	for _, name := range []string{warrenWSS, warrenQUIC} {
		// Asking for warren-quic by name is as good as -fleet-quic.
		if !b.contenders.has(name) || name == warrenQUIC && !b.fleetQUIC && len(b.contenders) == 0 {
			continue
		}
		f := &fleet{transport: transports[name], record: res.of(name)}
		err = errors.Join(err, b.withRig(func(r *rig.Rig) error { return f.measure(r, b.fleetSize, b.rounds) }))
		targets = append(targets, limitOn(&res, perAgent, name, 100), limitOn(&res, restartServed, name, 15))
	}
	b.figures(&res)
	b.targets(targets)
	return err
}

func (f *fleet) measure(r *rig.Rig, size, rounds int) error {
	to, err := startBackend(r, rig.Host{})
	if err != nil {
		return err
	}
	if f.installation, err = install(r, 1, 1); err != nil {
		return err
	}
	f.gateway = f.gateways[0]
	empty, err := f.memory(settle)
	if err != nil {
		return err
	}
	if err := f.declare(size, to); err != nil {
		return err
	}
	// The gateway carried those calls, whose garbage is no cost of configuration.
	f.gateway.Kill()
	if err := f.gateway.Start(); err != nil {
		return err
	}
	configured, err := f.memory(fleetSettle)
	if err != nil {
		return err
	}
	f.record(emptyGateway, tally{}, empty/1e6)
	f.record(perWorkload, tally{}, (configured-empty)/float64(size)/1e3)

	if err := f.connect(r); err != nil {
		return err
	}
	if err := f.measureIdle(configured); err != nil {
		return err
	}
	for range rounds {
		if err := f.restart(); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) memory(after time.Duration) (float64, error) {
	time.Sleep(after)
	return resident(f.gateway.Process)
}

func (f *fleet) declare(size int, to backend) error {
	f.hosts, f.tokens = make([]string, size), make([]string, size)
	began := time.Now()
	var workers errgroup.Group
	for first := range fleetWorkers {
		workers.Go(func() error {
			// A client keeps few connections, so each worker has its own.
			admin, err := f.admin()
			if err != nil {
				return err
			}
			defer admin.Close()
			for i := first; i < size && err == nil; i += fleetWorkers {
				w := workload(fmt.Sprint("w", i), to.httpPort)
				f.hosts[i] = hostOf(w)
				f.tokens[i], err = declare(admin, w)
			}
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return fmt.Errorf("creating RDEAgents: %w", err)
	}
	f.record(declareRate, tally{}, float64(size)/time.Since(began).Seconds())
	return nil
}

func (f *fleet) connect(r *rig.Rig) error {
	for tokens := range slices.Chunk(f.tokens, agentsPerProcess) {
		path, err := r.WriteFile("tokens", []byte(strings.Join(tokens, "\n")))
		if err != nil {
			return err
		}
		p, err := startChild(r, rig.Host{}, "agents", f.gateway.Agent("").Server, f.CAFile, f.transport, path)
		if err != nil {
			return err
		}
		f.agents = append(f.agents, p)
	}
	return rig.Poll(rig.Timeout, f.allConnected)
}

func (f *fleet) allConnected() error {
	for _, p := range f.agents {
		if err := p.Alive(); err != nil {
			return err
		}
	}
	connected, err := f.gateway.Metric("warren_gateway_agents", "transport="+f.transport)
	if err == nil && int(connected) != len(f.tokens) {
		err = fmt.Errorf("%.0f of %d agents are connected", connected, len(f.tokens))
	}
	return errors.Join(err, f.gateway.Alive())
}

func (f *fleet) measureIdle(configured float64) error {
	time.Sleep(fleetSettle)
	began := time.Now()
	before, errBefore := cpuTime(f.gateway.PID())
	full, errFull := f.memory(idleWindow)
	after, errAfter := cpuTime(f.gateway.PID())
	share := float64(after-before) / float64(time.Since(began))
	control, errControl := resident(f.ControlPlanes[0].Process)
	if err := errors.Join(errBefore, errFull, errAfter, errControl); err != nil {
		return err
	}
	var lost tally
	lost.note(f.allConnected())
	f.record(perAgent, lost, (full-configured)/float64(len(f.tokens))/1e3)
	f.record(fullGateway, tally{}, full/1e6)
	f.record(fullControl, tally{}, control/1e6)
	f.record(idleCPU, tally{}, 100*share)
	return nil
}

// restart asks for the pages only once all agents are back, so its last figure
// errs on the long side by the time that so many requests take.
func (f *fleet) restart() error {
	began := time.Now()
	f.gateway.Kill()
	if err := f.gateway.Start(); err != nil {
		return err
	}
	f.record(restartReady, tally{}, time.Since(began).Seconds())
	if err := rig.Poll(rig.Timeout, f.allConnected); err != nil {
		f.record(restartServed, tally{1, err})
		return err
	}
	f.record(restartAdmitted, tally{}, time.Since(began).Seconds())
	get := func(c *client, n uint64) error { return c.get(f.hosts[n], n) }
	errs := spread(fleetWorkers, len(f.hosts), func() worker {
		return &regular{addr: f.gateway.Addr(f.HTTPPort), stay: rig.Timeout, op: get}
	})
	f.record(restartServed, errs, time.Since(began).Seconds())
	// Agents take a connection that ends at once for a failed attempt, and back off.
	time.Sleep(steady)
	return nil
}

// runAgents runs an agent for each token in a file, until one of them fails.
func runAgents(args []string) error {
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
