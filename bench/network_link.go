//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

var longLink = netlab.Link{Rate: 100e6, Delay: 50 * time.Millisecond, Queue: 50 * time.Millisecond}

// A linkRow is one transfer over the long link, with echoes beside it.
type linkRow struct {
	name, label string
	loss        int // in per cent, each way
	direction   func(*client, time.Duration) (int, error)
}

var linkRows = []linkRow{
	{"link-down", "down", 0, (*client).download},
	{"link-up", "up", 0, (*client).upload},
	{"lossy-down", "1% loss, down", 1, (*client).download},
	{"lossy-up", "1% loss, up", 1, (*client).upload},
}

func (r linkRow) rate() metric { return metric{label: r.label + ": one stream", unit: "Mbit/s"} }

func (r linkRow) echo(when, statistic string) metric {
	return metric{label: r.label + ": echo " + when + ", " + statistic, unit: "ms", lowerIsBetter: true}
}

// The parts of an echo's label.
const (
	whenIdle, whenBusy = "idle", "beside the stream"
	atMedian, atTail   = "median", "99th percentile"
)

// A way is a contender with one of TCP's congestion controls. QUIC has its own.
type way struct{ contender, algorithm string }

func (w way) String() string {
	if w.algorithm == "" {
		return w.contender
	}
	return w.contender + " (" + w.algorithm + ")"
}

func (b *bench) measureLink() error {
	rows := slices.DeleteFunc(slices.Clone(linkRows), func(r linkRow) bool { return !b.rows.has(r.name) })
	if len(rows) == 0 {
		return nil
	}
	available, err := os.ReadFile("/proc/sys/net/ipv4/tcp_available_congestion_control")
	if err != nil {
		return err
	}
	algorithms := slices.DeleteFunc([]string{"cubic", "bbr"}, func(a string) bool { return !slices.Contains(strings.Fields(string(available)), a) })
	var ways []way
	for _, algorithm := range algorithms {
		ways = append(ways, way{noTunnel, algorithm}, way{warrenWSS, algorithm})
	}
	ways = slices.DeleteFunc(append(ways, way{contender: warrenQUIC}), func(w way) bool { return !b.contenders.has(w.contender) })

	// A round trip here is a thousand times loopback's, so everything takes longer.
	ramp, window := 3*b.duration, 4*b.duration
	b.printf("\nThe workload is behind a link of %d Mbit/s with a round trip of %v and a drop-tail queue of %v; the user is beside the gateway. "+
		"Down is from the workload to the user. Loss is random and in both directions. TCP's congestion control is in brackets; QUIC has quic-go's own. "+
		"Each stream has a new tunnel, and is measured at its receiver for %v after %v. Echoes are 64 bytes on %d other connections. "+
		"The columns without a tunnel show what the link itself does.\n",
		longLink.Rate/1e6, 2*longLink.Delay, longLink.Queue, window, ramp, echoers)

	var res results
	err = b.withLab(func(lab *netlab.Lab, r *rig.Rig) error {
		site, err := newFarSite(lab, r)
		if err != nil {
			return err
		}
		defer site.close()
		for range b.rounds {
			for _, row := range rows {
				for _, w := range ways {
					if err := site.measure(row, w, ramp, window, res.of(w.String())); err != nil {
						return fmt.Errorf("%s, %s: %w", w, row.label, err)
					}
				}
			}
		}
		return nil
	})
	b.figures(&res)
	b.targets(linkTargets(&res, rows, ways, algorithms))
	return err
}

// linkTargets are for the link without loss. QUIC is held to each algorithm.
func linkTargets(res *results, rows []linkRow, ways []way, algorithms []string) (targets []target) {
	for _, row := range rows {
		for _, w := range ways {
			if row.loss > 0 || w.contender == noTunnel {
				continue
			}
			for _, algorithm := range algorithms {
				if w.algorithm == algorithm || w.algorithm == "" {
					targets = append(targets, limitOnRatio(res, row.rate(), w.String(), way{noTunnel, algorithm}.String(), 0.8))
				}
			}
			for _, statistic := range []string{atMedian, atTail} {
				busy, idle := row.echo(whenBusy, statistic), row.echo(whenIdle, statistic)
				got := res.cell(busy, w.String()).over(res.cell(idle, w.String()))
				targets = append(targets, target{what: fmt.Sprintf("%s against idle: %s", w, busy.label), got: got, atMost: true, limit: 2, unit: "×"})
			}
		}
	}
	return targets
}
