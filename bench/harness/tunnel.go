package harness

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// These are the metrics that the tunnel and scale suites share.
var (
	EchoRate             = report.Rate("64-byte echo on 64 connections", "/s")
	HTTPRate             = report.Rate("1 KiB HTTP on 64 connections", "/s")
	HTTPTail             = report.Cost("1 KiB HTTP on 64 connections", "ms").P99()
	RequestCost          = CPUCost("a request")
	GatewayPerConnection = report.Cost("gateway memory per idle connection", "KB")
	AgentPerConnection   = report.Cost("agent memory per idle connection", "KB")
)

// CPUCost returns the metric for a tunnel's processor time for a unit of work.
func CPUCost(work string) report.Metric { return report.Cost("processor time for "+work, "µs") }

// A Tunnel is a running system that carries users' traffic to a backend.
type Tunnel struct {
	load.Endpoint
	// Gateways and Agents are the processes at its two ends, if it has any.
	Gateways, Agents []*rig.Process

	idle []*load.Client // nil where one failed to open
}

// StartWarren starts one of Warren's systems as a tunnel.
func (t *Trial) StartWarren(system string, backend Backend) *Tunnel {
	in, entry := t.InstallFor(system)
	udp := backend.TCP("udp", in.FirstTCPPort)
	udp.Protocol = crds.ProtocolUDP
	endpoint, agent := in.Expose(backend, entry, udp)
	endpoint.UDP = endpoint.TCP
	agent.Transport = Transport(system)
	tunnel := &Tunnel{Endpoint: endpoint, Agents: []*rig.Process{must.Get(t.Connect(agent))(t)}}
	for _, g := range in.Gateways {
		tunnel.Gateways = append(tunnel.Gateways, g.Process)
	}
	return tunnel
}

// Ready returns nil if the tunnel's processes run, and it carries TCP and HTTP.
func (tunnel *Tunnel) Ready() error {
	for _, p := range slices.Concat(tunnel.Gateways, tunnel.Agents) {
		if err := p.Alive(); err != nil {
			return err
		}
	}
	return tunnel.Check()
}

// A Load sends traffic for d and records its figures. It returns how many units of
// work it did, warming up included, or 0 if their cost is not to be recorded.
type Load func(e load.Endpoint, d time.Duration, out report.Column) float64

// EchoLoad sends small messages on many connections.
func EchoLoad(e load.Endpoint, d time.Duration, out report.Column) float64 {
	got := load.RepeatOn(load.Concurrency, d, (*load.Client).Echo, e.TCP)
	out.Add(EchoRate, got.PerSecond, got.Errs...)
	return got.Done
}

// HTTPLoad requests pages on many connections.
func HTTPLoad(e load.Endpoint, d time.Duration, out report.Column) float64 {
	got := load.RepeatOn(load.Concurrency, d, load.Get(e.Host, ""), e.HTTP)
	out.Add(HTTPRate, got.PerSecond, got.Errs...)
	out.Add(HTTPTail, report.Quantile(got.Latencies, 0.99), got.Errs...)
	return got.Done
}

// RunLoad runs a load on a tunnel, and records the processor time of its two ends for a unit of work.
func (t *Trial) RunLoad(tunnel *Tunnel, run Load, cost report.Metric, d time.Duration, out report.Column) {
	processes := slices.Concat(tunnel.Gateways, tunnel.Agents)
	before := t.Usage(processes...).CPU
	work := run(tunnel.Endpoint, d, out)
	if work > 0 && len(processes) > 0 {
		out.Add(cost, (t.Usage(processes...).CPU-before)*1e6/work)
	}
}

const (
	idleWorkers = 8
	// perAddress keeps below a gateway's limit for one client.
	perAddress = 5000
)

// OpenIdle opens connections until the tunnel has total, sends a message on each, and records
// the memory that they take. It returns the microseconds of processor time for opening one,
// and the bytes that the agents held before.
func (t *Trial) OpenIdle(tunnel *Tunnel, total int, out report.Column) (cost, agentMemory float64) {
	first, count := len(tunnel.idle), total-len(tunnel.idle)
	tunnel.idle = append(tunnel.idle, make([]*load.Client, count)...)
	time.Sleep(Settle)
	gateways, agents := t.Usage(tunnel.Gateways...), t.Usage(tunnel.Agents...)
	errs := load.Each(idleWorkers, count, func(_, n int) error {
		c, err := load.DialFrom(fmt.Sprint("127.0.0.", 1+(first+n)/perAddress), tunnel.TCP, rig.Timeout)
		if err != nil {
			return err
		}
		tunnel.idle[first+n] = c
		t.Cleanup(func() { c.Close() })
		return c.Echo(n)
	})
	used := t.Usage(slices.Concat(tunnel.Gateways, tunnel.Agents)...).CPU - gateways.CPU - agents.CPU
	time.Sleep(Settle)
	out.Add(GatewayPerConnection, (t.Usage(tunnel.Gateways...).Memory-gateways.Memory)/float64(count)/1e3, errs...)
	out.Add(AgentPerConnection, (t.Usage(tunnel.Agents...).Memory-agents.Memory)/float64(count)/1e3, errs...)
	return used * 1e6 / float64(count), agents.Memory
}

// FinishIdle sends a last message on each idle connection, and returns how many answered.
func (tunnel *Tunnel) FinishIdle() (int, []error) {
	var answered atomic.Int64
	errs := load.Each(idleWorkers, len(tunnel.idle), func(_, n int) error {
		if tunnel.idle[n] == nil {
			return nil // OpenIdle has counted the error.
		}
		err := tunnel.idle[n].EchoLast(n + 1)
		if err == nil {
			answered.Add(1)
		}
		return err
	})
	return int(answered.Load()), errs
}
