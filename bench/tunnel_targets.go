package main

import (
	"os"
	"path/filepath"
)

// againstFRP are the targets as multiples of frp over TCP.
var againstFRP = []struct {
	metric metric
	limit  float64
}{
	{downRate, 2}, {upRate, 2}, {echoRate, 2}, {echoLatency, 0.75}, {connectRate, 2.5}, {httpRate, 4}, {httpTail, 0.25},
	{gatewayPerConnection, 0.5}, {agentPerConnection, 0.5}, {idleAgent, 0.75},
}

func tunnelTargets(res *results, bin string) (targets []target) {
	for _, t := range againstFRP {
		targets = append(targets, limitOnRatio(res, t.metric, warrenWSS, frpTCP, t.limit))
	}
	for _, m := range []metric{downRate, upRate, echoRate, connectRate} {
		best := fastest(res, m, tunnelPeers)
		t := limitOnRatio(res, m, warrenWSS, best, 1)
		t.what = warrenWSS + " against the best tunnel peer present, " + best + ": " + m.label
		targets = append(targets, t)
	}
	for _, peer := range []string{ratholeTCP, sshReverse} {
		targets = append(targets, limitOnRatio(res, echoLatency, warrenWSS, peer, 1))
	}
	for _, m := range []metric{downRate, upRate, httpRate} {
		targets = append(targets, limitOnRatio(res, m, warrenWSS, twoEnvoys, 1))
	}
	targets = append(targets, limitOn(res, privateRate, warrenWSS, 0.9))
	for _, m := range []metric{downRate, upRate, echoRate} {
		targets = append(targets, limitOnRatio(res, m, warrenQUIC, frpQUIC, 1.2))
	}
	for _, m := range []metric{downRate, upRate} {
		targets = append(targets, limitOnRatio(res, m, warrenMesh, warrenWSS, 0.5))
	}
	var size cell
	if program, err := os.Stat(filepath.Join(bin, "warren-agent")); err == nil {
		size.samples = []float64{float64(program.Size()) / 1e6}
	}
	return append(targets, target{"the size of warren-agent", size, true, 15, " MB"})
}

// fastest returns the one among names with the highest median, or the first if none was measured.
func fastest(res *results, m metric, names []string) string {
	best, highest := names[0], 0.0
	for _, name := range names {
		if rate := median(res.cell(m, name).samples); rate > highest {
			best, highest = name, rate
		}
	}
	return best
}
