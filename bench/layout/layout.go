// Package layout measures what it costs three services to share one agent.
package layout

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// Suite is the layout suite.
var Suite = harness.Suite{Name: "layout", Rows: []string{"layout"}, Systems: []string{harness.WarrenWSS}, Run: run}

const serviceCount = 3

// A layout is three TCP services behind one gateway.
type layout struct {
	out    report.Column
	addrs  []string
	agents []*rig.Process
}

func run(b *harness.Bench) {
	b.Paragraph("Three TCP services behind one gateway, with one agent for all or one for each.")
	table := &report.Table{Base: "three agents"}
	b.EachRound(func(t *harness.Trial, round int) {
		layouts := []layout{start(t, 1, table.Column("one agent")), start(t, serviceCount, table.Column(table.Base))}
		for _, l := range harness.Rotated(layouts, round) {
			l.measure(t, b.Duration)
		}
	})
	b.Print(table)
}

func start(t *harness.Trial, agents int, out report.Column) layout {
	backend, in := t.StartBackend(rig.Host{}), t.Install(1, 1)
	l := layout{out: out}
	var services []crds.Service
	for i := range serviceCount {
		services = append(services, backend.TCP(fmt.Sprint("tcp", i), in.FirstTCPPort+i))
		l.addrs = append(l.addrs, in.Gateways[0].Addr(in.FirstTCPPort+i))
	}
	for share := range slices.Chunk(services, serviceCount/agents) {
		l.agents = append(l.agents, must.Get(t.Connect(in.Declare(harness.Workload(share[0].Name, share...))))(t))
	}
	for _, addr := range l.addrs {
		t.Eventually(func() error { return load.EchoOnce(addr, 0) })
	}
	return l
}

func (l layout) measure(t *harness.Trial, d time.Duration) {
	time.Sleep(harness.Settle)
	l.out.Add(report.Cost("memory of the idle agents", "MB"), t.Usage(l.agents...).Memory/1e6)

	rate, errs := downloadAll(l.addrs, d)
	l.out.Add(report.Rate("a stream down from each service, together", "Gbit/s"), rate/1e9, errs...)

	got := load.RepeatOn(load.Concurrency, d, (*load.Client).Echo, l.addrs...)
	l.out.Add(report.Rate("64-byte echo on 64 connections over all three", "/s"), got.PerSecond, got.Errs...)

	var streams sync.WaitGroup
	streams.Go(func() { _, errs = downloadAll(l.addrs[1:], load.WarmUp+d) })
	got = load.RepeatOn(1, d, (*load.Client).Echo, l.addrs[0])
	streams.Wait()
	l.out.Add(report.Cost("echo on one service while two send streams", "µs").Median(), report.Median(got.Latencies)*1e3, append(errs, got.Errs...)...)
	l.out.Add(report.Cost("the same", "µs").P99(), report.Quantile(got.Latencies, 0.99)*1e3)
}

// downloadAll returns the bits a second of a stream from each address at once.
func downloadAll(addrs []string, d time.Duration) (float64, []error) {
	var total atomic.Int64
	errs := load.Each(len(addrs), len(addrs), func(_, n int) error {
		_, rate, err := load.Transfer(addrs[n], d, (*load.Client).Download)
		total.Add(int64(rate))
		return err
	})
	return float64(total.Load()), errs
}
