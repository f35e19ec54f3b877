package main

import (
	"errors"
	"time"

	"github.com/warren-rde/warren/test/rig"
)

const (
	writesTTL = 2 * time.Second
	// writesSpan is how many times the ttl a round lasts.
	writesSpan = 5
)

// A use is traffic that keeps a workload awake.
type use struct {
	label string
	run   func(addr string, d time.Duration) tally
}

// An agent reports a pause once it has lasted a quarter of the ttl, so both of the
// pauses here are long enough to cost writes.
var uses = []use{
	{"new connections, 64 at a time", func(addr string, d time.Duration) tally {
		return repeat(crowd, d-warmUp, func() worker { return visitor(addr) }).errs
	}},
	{"a connection every third of a `ttl`", visitEvery(writesTTL / 3)},
	{"a connection every five sixths of a `ttl`", visitEvery(writesTTL * 5 / 6)},
}

func (u use) metric() metric {
	return metric{label: "etcd writes with " + u.label, unit: "per `ttl`", lowerIsBetter: true}
}

// visitEvery returns traffic that ends with a visit, so that what follows it finds
// the workload awake.
func visitEvery(pause time.Duration) func(string, time.Duration) tally {
	return func(addr string, d time.Duration) (errs tally) {
		began := time.Now()
		for n := range (d + pause - 1) / pause {
			time.Sleep(time.Until(began.Add((n + 1) * pause)))
			errs.note(visit(addr, uint64(n)))
		}
		return errs
	}
}

func countWrites(r *rig.Rig, rounds int, record recorder) error {
	in, err := install(r, 1, 1)
	if err != nil {
		return err
	}
	etcd, err := watchScale(in.etcdURL)
	if err != nil {
		return err
	}
	defer etcd.close()
	all, err := in.addSleepers(r, 1, transports[warrenWSS], writesTTL)
	if err != nil {
		return err
	}
	s := all[0]
	for _, use := range uses {
		// The agent first spends what it has saved up, and the last use wears off.
		if errs := use.run(s.front, 2*writesTTL); errs.first != nil {
			return errs.first
		}
		for range rounds {
			before, err := etcd.revision()
			if err != nil {
				return err
			}
			began := time.Now()
			errs := use.run(s.front, writesSpan*writesTTL)
			after, err := etcd.revision()
			if err != nil {
				return err
			}
			if etcd.of(s.uid).revision > before {
				errs.note(errors.New("the leader took the workload for idle"))
			}
			record(use.metric(), errs, float64(after-before)*writesTTL.Seconds()/time.Since(began).Seconds())
		}
	}
	return nil
}
