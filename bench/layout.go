package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/rig"
)

// The layout suite asks what it costs three services to share one agent.
var layoutSuite = suite{name: "layout", rows: []string{"layout"}, contenders: []string{warrenWSS}, run: runLayout}

const layoutServices = 3

var (
	layoutRate    = metric{label: "a stream down from each service, together", unit: "Gbit/s"}
	layoutEcho    = metric{label: "64-byte echo on 64 connections over all three", unit: "/s"}
	layoutLatency = metric{label: "echo on one service while two send streams, median", unit: "µs", lowerIsBetter: true}
	layoutTail    = metric{label: "the same, 99th percentile", unit: "µs", lowerIsBetter: true}
	layoutMemory  = metric{label: "memory of the idle agents", unit: "MB", lowerIsBetter: true}
)

// A layout is three TCP services behind one gateway.
type layout struct {
	name   string
	addrs  []string
	agents []*rig.Process
}

func runLayout(b *bench) (err error) {
	b.printf("\nThree TCP services behind one gateway, with one agent for all or one for each.\n")
	var res results
	for round := 0; round < b.rounds && err == nil; round++ {
		err = b.withRig(func(r *rig.Rig) error {
			one, errOne := newLayout(r, "one agent", 1)
			three, errThree := newLayout(r, "three agents", layoutServices)
			if err := errors.Join(errOne, errThree); err != nil {
				return err
			}
			for _, l := range rotated([]*layout{one, three}, round) {
				if err := l.measure(b.duration, res.of(l.name)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	b.figures(&res)
	b.ratios(&res, "three agents")
	return err
}

func newLayout(r *rig.Rig, name string, agents int) (*layout, error) {
	to, errBackend := startBackend(r, rig.Host{})
	in, errInstall := install(r, 1, 1)
	if err := errors.Join(errBackend, errInstall); err != nil {
		return nil, err
	}
	admin, err := in.admin()
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	l := &layout{name: name}
	var services []crds.Service
	for i := range layoutServices {
		services = append(services, tcpService(fmt.Sprint("tcp", i), to, in.FirstTCPPort+i))
		l.addrs = append(l.addrs, in.gateways[0].Addr(in.FirstTCPPort+i))
	}
	for share := range slices.Chunk(services, layoutServices/agents) {
		w := workload(share[0].Name, to.httpPort)
		w.Spec.Services = share
		token, err := declare(admin, w)
		if err != nil {
			return nil, err
		}
		agent, err := r.Connect(in.gateways[0].Agent(token))
		if err != nil {
			return nil, err
		}
		l.agents = append(l.agents, agent)
	}
	for _, addr := range l.addrs {
		if err := rig.Poll(rig.Timeout, func() error { return visit(addr, 0) }); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (l *layout) measure(d time.Duration, record recorder) error {
	time.Sleep(settle)
	memory, err := resident(l.agents...)
	if err != nil {
		return err
	}
	record(layoutMemory, tally{}, memory/1e6)

	rate, errs := downloadAll(l.addrs, d)
	record(layoutRate, errs, rate/1e9)

	var next atomic.Int32
	got := repeat(crowd, d, func() worker { return &regular{addr: l.addrs[next.Add(1)%layoutServices], stay: d, op: echo} })
	record(layoutEcho, got.errs, got.perSecond)

	var streams sync.WaitGroup
	streams.Go(func() { _, errs = downloadAll(l.addrs[1:], warmUp+d) })
	got = repeat(1, d, func() worker { return &regular{addr: l.addrs[0], stay: d, op: echo} })
	streams.Wait()
	errs.merge(got.errs)
	record(layoutLatency, errs, median(got.latencies)*1e6)
	record(layoutTail, tally{}, quantile(got.latencies, 0.99)*1e6)
	return nil
}

// downloadAll returns the bits a second of a stream from each address at once.
func downloadAll(addrs []string, d time.Duration) (float64, tally) {
	var total atomic.Int64
	errs := spread(len(addrs), len(addrs), func() worker {
		return task(func(n uint64) error {
			rate, err := transfer(addrs[n], d, (*client).download)
			total.Add(int64(rate))
			return err
		})
	})
	return float64(total.Load()), errs
}
