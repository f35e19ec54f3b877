package main

import (
	"errors"
	"os/exec"
	"slices"
	"time"

	"github.com/warren-rde/warren/internal/rig"
)

var tunnelSuite = suite{
	name:       "tunnel",
	rows:       append(names(loads, func(l load) string { return l.name }), memoryRow),
	contenders: names(contenders, func(c contender) string { return c.name }),
	run:        runTunnel,
}

const crowd = 64

var (
	downRate    = metric{label: "one stream, down", unit: "Gbit/s"}
	upRate      = metric{label: "one stream, up", unit: "Gbit/s"}
	echoRate    = metric{label: "64-byte echo on 64 connections", unit: "/s"}
	echoLatency = metric{label: "64-byte echo on one connection, median", unit: "µs", lowerIsBetter: true}
	connectRate = metric{label: "new connections, 64 at a time", unit: "/s"}
	httpRate    = metric{label: "1 KiB HTTP on 64 connections", unit: "/s"}
	httpTail    = metric{label: "1 KiB HTTP on 64 connections, 99th percentile", unit: "ms", lowerIsBetter: true}
)

// A recorder takes one round's result for one contender, as results.add does.
type recorder func(m metric, errs tally, samples ...float64)

func (r *results) of(contender string) recorder {
	return func(m metric, errs tally, samples ...float64) { r.add(m, contender, errs, samples...) }
}

// A load is work that every contender gets in turn.
type load struct {
	name string
	run  func(e entrance, d time.Duration, record recorder)
}

var loads = []load{
	{"down", streamLoad(downRate, (*client).download)},
	{"up", streamLoad(upRate, (*client).upload)},
	{"echo", func(e entrance, d time.Duration, record recorder) {
		got := repeat(crowd, d, func() worker { return &regular{addr: e.tcp, stay: d, op: echo} })
		record(echoRate, got.errs, got.perSecond)
	}},
	{"latency", func(e entrance, d time.Duration, record recorder) {
		got := repeat(1, d, func() worker { return &regular{addr: e.tcp, stay: d, op: echo} })
		record(echoLatency, got.errs, median(got.latencies)*1e6)
	}},
	{"connect", func(e entrance, d time.Duration, record recorder) {
		got := repeat(crowd, d, func() worker { return visitor(e.tcp) })
		record(connectRate, got.errs, got.perSecond)
	}},
	{"http", func(e entrance, d time.Duration, record recorder) {
		get := func(c *client, n uint64) error { return c.get(e.host, n) }
		got := repeat(crowd, d, func() worker { return &regular{addr: e.http, stay: d, op: get} })
		record(httpRate, got.errs, got.perSecond)
		record(httpTail, got.errs, quantile(got.latencies, 0.99)*1e3)
	}},
}

func streamLoad(m metric, direction func(*client, time.Duration) (int, error)) func(entrance, time.Duration, recorder) {
	return func(e entrance, d time.Duration, record recorder) {
		var errs tally
		_, err := transfer(e.tcp, warmUp, direction)
		errs.note(err)
		rate, err := transfer(e.tcp, d, direction)
		errs.note(err)
		record(m, errs, rate/1e9)
	}
}

func runTunnel(b *bench) error {
	present, err := b.introduce()
	if err != nil {
		return err
	}
	b.printf("\nEach load runs for %v after %v of warming up. Memory is the growth of the resident set of new processes over %s connections that have each carried a message.\n",
		b.duration, warmUp, number(float64(b.idleConnections)))

	var res results
	for round := 0; round < b.rounds && err == nil; round++ {
		// A different contender goes first in each round.
		first := round % max(len(present), 1)
		err = b.tunnelRound(&res, slices.Concat(present[first:], present[:first]))
	}
	b.figures(&res)
	b.ratios(&res, frpTCP)

	var targets []target
	for _, m := range res.metrics {
		targets = append(targets, limitOnRatio(&res, m, warrenWSS, frpTCP, 1))
	}
	for _, m := range []metric{downRate, upRate} {
		targets = append(targets, limitOnRatio(&res, m, warrenMesh, warrenWSS, 0.5))
	}
	b.targets(targets)
	return err
}

// introduce prints the chosen contenders, and returns those that are installed.
func (b *bench) introduce() ([]contender, error) {
	var present []contender
	var lines [][]string
	for _, c := range contenders {
		if !b.contenders.has(c.name) {
			continue
		}
		version, err := c.version(b.bin)
		switch {
		case errors.Is(err, exec.ErrNotFound):
			version = "**absent**: " + err.Error()
		case err != nil:
			return nil, err
		default:
			present = append(present, c)
		}
		lines = append(lines, []string{c.name, c.about, version})
	}
	b.table([]string{"Contender", "Set-up", "Version"}, lines)
	return present, nil
}

// tunnelRound measures everything once, on new processes. The contenders take
// turns within each load, so that figures to be compared are seconds apart.
func (b *bench) tunnelRound(res *results, present []contender) error {
	chosen := slices.DeleteFunc(slices.Clone(loads), func(l load) bool { return !b.rows.has(l.name) })
	if len(chosen) > 0 {
		if err := b.withRig(func(r *rig.Rig) error { return b.takeTurns(r, res, present, chosen) }); err != nil {
			return err
		}
	}
	if !b.rows.has(memoryRow) {
		return nil
	}
	for _, c := range present {
		if err := b.withRig(func(r *rig.Rig) error { return measureMemory(r, c, b.idleConnections, res.of(c.name)) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) takeTurns(r *rig.Rig, res *results, present []contender, chosen []load) (err error) {
	tunnels := make([]*tunnel, len(present))
	for i, c := range present {
		if tunnels[i], err = c.open(r); err != nil {
			return err
		}
	}
	for _, l := range chosen {
		for i, c := range present {
			l.run(tunnels[i].entrance, b.duration, res.of(c.name))
		}
	}
	return nil
}

func names[T any](items []T, name func(T) string) []string {
	var all []string
	for _, item := range items {
		all = append(all, name(item))
	}
	return all
}
