package main

import "time"

const crowd = 64

var (
	downRate    = metric{label: "one stream, down", unit: "Gbit/s"}
	upRate      = metric{label: "one stream, up", unit: "Gbit/s"}
	echoRate    = metric{label: "64-byte echo on 64 connections", unit: "/s"}
	echoLatency = metric{label: "64-byte echo on one connection, median", unit: "µs", lowerIsBetter: true}
	connectRate = metric{label: "new connections, 64 at a time", unit: "/s"}
	httpRate    = metric{label: "1 KiB HTTP on 64 connections", unit: "/s"}
	httpTail    = metric{label: "1 KiB HTTP on 64 connections, 99th percentile", unit: "ms", lowerIsBetter: true}
	privateRate = metric{label: "requests to a private service against a public one", unit: "×"}

	requestCost = costOf("a request")
)

func costOf(work string) metric {
	return metric{label: "processor time for " + work, unit: "µs", lowerIsBetter: true}
}

// A load is work that every contender gets in turn.
type load struct {
	name string
	// run returns how many units of work it did, warming up included, or 0 if it has no cost.
	run func(e entrance, d time.Duration, record recorder) float64
	// cost is the tunnel's processor time for one of those.
	cost metric
}

var loads = []load{
	{"down", streamLoad(downRate, (*client).download), costOf("a MB down")},
	{"up", streamLoad(upRate, (*client).upload), costOf("a MB up")},
	{"echo", echoLoad, costOf("an echo among 64")},
	{"latency", latencyLoad, costOf("a lone echo")},
	{"connect", connectLoad, costOf("a new connection")},
	{"http", httpLoad, requestCost},
	{"private", privateLoad, metric{}},
}

// measure runs the load on a tunnel, and adds what that cost its processes.
func (l load) measure(t *tunnel, d time.Duration, record recorder) error {
	var work float64
	used, err := cpuDuring(t.processes(), func() { work = l.run(t.entrance, d, record) })
	if err == nil && work > 0 && len(t.processes()) > 0 {
		record(l.cost, tally{}, used.Seconds()*1e6/work)
	}
	return err
}

func streamLoad(m metric, direction func(*client, time.Duration) (int, error)) func(entrance, time.Duration, recorder) float64 {
	return func(e entrance, d time.Duration, record recorder) float64 {
		var errs tally
		var size int
		counted := func(c *client, d time.Duration) (int, error) {
			n, err := direction(c, d)
			size += n
			return n, err
		}
		_, err := transfer(e.tcp, warmUp, counted)
		errs.note(err)
		rate, err := transfer(e.tcp, d, counted)
		errs.note(err)
		record(m, errs, rate/1e9)
		return float64(size) / 1e6
	}
}

func echoLoad(e entrance, d time.Duration, record recorder) float64 {
	got := repeat(crowd, d, func() worker { return &regular{addr: e.tcp, stay: d, op: echo} })
	record(echoRate, got.errs, got.perSecond)
	return got.done
}

func latencyLoad(e entrance, d time.Duration, record recorder) float64 {
	got := repeat(1, d, func() worker { return &regular{addr: e.tcp, stay: d, op: echo} })
	record(echoLatency, got.errs, median(got.latencies)*1e6)
	return got.done
}

func connectLoad(e entrance, d time.Duration, record recorder) float64 {
	got := repeat(crowd, d, func() worker { return visitor(e.tcp) })
	record(connectRate, got.errs, got.perSecond)
	return got.done
}

func httpLoad(e entrance, d time.Duration, record recorder) float64 {
	got := browse(e.http, d, func(c *client, n uint64) error { return c.get(e.host, n) })
	record(httpRate, got.errs, got.perSecond)
	record(httpTail, got.errs, quantile(got.latencies, 0.99)*1e3)
	return got.done
}

// privateLoad is for those that can ask who a user is. The difference that it looks
// for is small, so the two services take short turns.
func privateLoad(e entrance, d time.Duration, record recorder) float64 {
	if e.privateHost == "" {
		return 0
	}
	const turns = 4
	var errs tally
	var ratios []float64
	token := "Warren-Token: " + e.token + "\r\n"
	for range turns {
		public := browse(e.http, d/turns, func(c *client, n uint64) error { return c.get(e.host, n) })
		private := browse(e.http, d/turns, func(c *client, n uint64) error { return c.getWith(e.privateHost, token, n) })
		errs.merge(public.errs)
		errs.merge(private.errs)
		ratios = append(ratios, private.perSecond/public.perSecond)
	}
	record(privateRate, errs, median(ratios))
	return 0
}

func browse(addr string, d time.Duration, get func(*client, uint64) error) outcome {
	return repeat(crowd, d, func() worker { return &regular{addr: addr, stay: d, op: get} })
}
