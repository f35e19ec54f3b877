//go:build linux

package main

import (
	"errors"

	"github.com/warren-rde/warren/bpf"
)

const (
	packetRow     = "packet"
	throughputRow = "pod-to-pod"
	heldRow       = "held"
)

func init() {
	suites = append(suites, suite{name: "ebpf", rows: []string{packetRow, throughputRow, heldRow}, contenders: []string{nodeDaemon}, run: isolate(runEBPF)})
}

func runEBPF(b *bench) error {
	datapath, err := b.loadDatapath()
	if datapath == nil {
		return err
	}
	defer datapath.Close()
	var places []bpf.Place
	for s := range service(b.services) {
		frontend, first, second := bpf.TCP(s.frontend()), bpf.TCP(s.pod(0)), bpf.TCP(s.pod(1))
		err := errors.Join(datapath.Watch(frontend, bpf.Frontend, nil), datapath.Watch(first, bpf.Backend, nil), datapath.Watch(second, bpf.Backend, nil))
		if err != nil {
			return err
		}
		places = append(places, frontend, first, second)
	}
	if b.rows.has(packetRow) {
		err = b.measurePackets(datapath, places)
	}
	if b.rows.has(throughputRow) {
		err = errors.Join(err, b.measureThroughput(datapath))
	}
	if b.rows.has(heldRow) {
		err = errors.Join(err, b.measureHeld())
	}
	return err
}
