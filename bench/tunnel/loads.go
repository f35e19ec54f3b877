package tunnel

import (
	"slices"
	"time"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/harness/report"
)

var (
	downRate    = report.Rate("one stream, down", "Gbit/s")
	upRate      = report.Rate("one stream, up", "Gbit/s")
	echoLatency = report.Cost("64-byte echo on one connection", "µs").Median()
	connectRate = report.Rate("new connections, 64 at a time", "/s")
	privateRate = report.Rate("requests to a private service against a public one", "×")
	idleAgent   = report.Cost("memory of an idle agent", "MB")
)

// A row is a load that every system gets in turn, and the metric for its processor time.
type row struct {
	name string
	run  harness.Load
	cost report.Metric
}

var loads = []row{
	{"down", streamLoad(downRate, (*load.Client).Download), harness.CPUCost("a MB down")},
	{"up", streamLoad(upRate, (*load.Client).Upload), harness.CPUCost("a MB up")},
	{"echo", harness.EchoLoad, harness.CPUCost("an echo among 64")},
	{"latency", latencyLoad, harness.CPUCost("a lone echo")},
	{"connect", connectLoad, harness.CPUCost("a new connection")},
	{"http", harness.HTTPLoad, harness.RequestCost},
	{"private", privateLoad, report.Metric{}},
	{"udp", smallDatagrams.run, harness.CPUCost("a 64-byte datagram and its answer")},
	{"udp-large", largeDatagrams.run, harness.CPUCost("a 1,200-byte datagram and its answer")},
	{"udp-paced", pacedDatagrams.run, harness.CPUCost("a paced datagram and its answer")},
}

// A datagramLoad is for the systems that carry UDP.
type datagramLoad struct {
	load.Datagrams
	label string
}

var (
	smallDatagrams = datagramLoad{load.Datagrams{Flows: 16, Window: 8, Size: 64}, "64-byte UDP echo, 8 at a time on each of 16 flows"}
	largeDatagrams = datagramLoad{load.Datagrams{Flows: 16, Window: 4, Size: 1200}, "1,200-byte UDP echo, 4 at a time on each of 16 flows"}
	pacedDatagrams = datagramLoad{load.Datagrams{Flows: 4, Rate: 50_000, Size: 64}, "64-byte UDP echo, 50,000 a second on 4 flows"}
)

func (l datagramLoad) rate() report.Metric { return report.Rate(l.label, "/s") }

// answered is the opposite of loss, of which there is often none to compare with.
func (l datagramLoad) answered() report.Metric { return report.Rate(l.label+", answered", "%") }

func (l datagramLoad) run(e load.Endpoint, d time.Duration, out report.Column) float64 {
	if e.UDP == "" {
		return 0
	}
	warmUp := l.Run(e.UDP, load.WarmUp) // frp takes a moment to carry its first datagram.
	got := l.Run(e.UDP, d)
	out.Add(l.rate(), got.Answered/d.Seconds(), got.Errs...)
	out.Add(l.answered(), 100*got.Answered/got.Sent, got.Errs...)
	return warmUp.Answered + got.Answered
}

func streamLoad(m report.Metric, direction load.Direction) harness.Load {
	return func(e load.Endpoint, d time.Duration, out report.Column) float64 {
		warmUpSize, _, errWarmUp := load.Transfer(e.TCP, load.WarmUp, direction)
		size, rate, err := load.Transfer(e.TCP, d, direction)
		out.Add(m, rate/1e9, errWarmUp, err)
		return float64(warmUpSize+size) / 1e6
	}
}

func latencyLoad(e load.Endpoint, d time.Duration, out report.Column) float64 {
	got := load.RepeatOn(1, d, (*load.Client).Echo, e.TCP)
	out.Add(echoLatency, report.Median(got.Latencies)*1e3, got.Errs...)
	return got.Done
}

func connectLoad(e load.Endpoint, d time.Duration, out report.Column) float64 {
	got := load.Connect(e.TCP, d)
	out.Add(connectRate, got.PerSecond, got.Errs...)
	return got.Done
}

// privateLoad is for the systems that can authenticate a user. The difference that
// it looks for is small, so the two services take short turns.
func privateLoad(e load.Endpoint, d time.Duration, out report.Column) float64 {
	if e.PrivateHost == "" {
		return 0
	}
	const turns = 4
	var errs []error
	var ratios []float64
	for range turns {
		public := load.RepeatOn(load.Concurrency, d/turns, load.Get(e.Host, ""), e.HTTP)
		private := load.RepeatOn(load.Concurrency, d/turns, load.Get(e.PrivateHost, "Warren-Token: "+e.Token+"\r\n"), e.HTTP)
		errs = slices.Concat(errs, public.Errs, private.Errs)
		ratios = append(ratios, private.PerSecond/public.PerSecond)
	}
	out.Add(privateRate, report.Median(ratios), errs...)
	return 0
}
