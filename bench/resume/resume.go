//go:build linux

// Package resume measures how soon open connections flow again after an outage, and what it costs that they can.
package resume

import (
	"github.com/warren-rde/warren/bench/harness"
)

// Suite is the resume suite.
var Suite = harness.Suite{
	Name: "resume", Rows: []string{"reset", "silence", "laptop", "gateways", "restart", "transports", "overhead"}, Systems: systems, Run: harness.Isolated(run),
}

var systems = []string{harness.WarrenWSS, harness.WarrenQUIC}

func run(b *harness.Bench) {
	measureOutages(b)
	if b.Rows.Has("overhead") {
		measureOverhead(b)
	}
}
