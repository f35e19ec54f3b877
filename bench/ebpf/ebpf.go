//go:build linux

// Package ebpf measures the eBPF programs: their time for a packet, their effect on
// throughput, and how soon a held connection gets through after a wake.
package ebpf

import (
	"errors"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bpf"
)

// Suite is the ebpf suite.
var Suite = harness.Suite{Name: "ebpf", Rows: []string{"packet", "pod-to-pod", "held"}, Systems: []string{harness.NodeDaemon}, Run: harness.Isolated(run)}

func run(b *harness.Bench) {
	datapath := b.LoadDatapath()
	if datapath == nil {
		return
	}
	defer datapath.Close()
	var endpoints []bpf.Endpoint
	for s := range harness.Service(b.Services) {
		frontend, first, second := bpf.TCP(s.Frontend()), bpf.TCP(s.Pod(0)), bpf.TCP(s.Pod(1))
		err := errors.Join(datapath.Watch(frontend, bpf.Frontend, nil), datapath.Watch(first, bpf.Backend, nil), datapath.Watch(second, bpf.Backend, nil))
		if !b.Check("watching a Service", err) {
			return
		}
		endpoints = append(endpoints, frontend, first, second)
	}
	if b.Rows.Has("packet") {
		measurePackets(b, datapath, endpoints)
	}
	if b.Rows.Has("pod-to-pod") {
		measureThroughput(b, datapath)
	}
	if b.Rows.Has("held") {
		measureHeld(b)
	}
}
