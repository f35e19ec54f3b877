package main

import (
	"errors"
	"io"
	"slices"

	"github.com/warren-rde/warren/test/rig"
)

var tunnelSuite = suite{
	name:       "tunnel",
	rows:       append(names(loads, func(l load) string { return l.name }), memoryRow),
	contenders: names(contenders, func(c contender) string { return c.name }),
	run:        runTunnel,
}

func runTunnel(b *bench) (err error) {
	present := b.introduce()
	b.printf("\nEach load runs for %v after %v of warming up. Processor time is that of the tunnel's two ends. "+
		"Memory is the growth of the resident set of new processes over %s connections that have each carried a message.\n",
		b.duration, warmUp, number(float64(b.idleConnections)))

	var res results
	for round := 0; round < b.rounds && err == nil; round++ {
		err = b.tunnelRound(&res, rotated(present, round))
	}
	b.figures(&res)
	b.ratios(&res, frpTCP)
	b.targets(tunnelTargets(&res, b.bin))
	// Beside no tunnel at all, the other bars would be too short to compare.
	drawn := slices.DeleteFunc(slices.Clone(res.contenders), func(name string) bool { return name == noTunnel || name == warrenMesh })
	return errors.Join(err, b.save("tunnel.svg", func(w io.Writer) error { return drawChart(w, &res, charted, drawn) }))
}

var charted = []metric{downRate, upRate, echoRate, echoLatency, connectRate, httpRate, gatewayPerConnection, agentPerConnection, idleAgent}

// rotated lets a different one go first in each round.
func rotated[T any](all []T, round int) []T {
	first := round % max(len(all), 1)
	return slices.Concat(all[first:], all[:first])
}

// introduce prints the chosen contenders, and returns those that are installed.
func (b *bench) introduce() []contender {
	b.record.Versions = map[string]string{}
	var present []contender
	var lines [][]string
	for _, c := range contenders {
		if !b.contenders.has(c.name) {
			continue
		}
		version, err := c.version(b.bin)
		if b.record.Versions[c.name] = version; err == nil {
			present = append(present, c)
		} else {
			b.record.Versions[c.name], version = "absent", "**absent**: "+err.Error()
		}
		lines = append(lines, []string{c.name, c.about, version})
	}
	b.table([]string{"Contender", "Set-up", "Version"}, lines)
	return present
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
			if err := l.measure(tunnels[i], b.duration, res.of(c.name)); err != nil {
				return err
			}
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
