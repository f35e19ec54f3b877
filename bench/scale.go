package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/rig"
)

// The scale suite shows that a gateway's costs do not grow with what it holds.
var scaleSuite = suite{
	name: "scale", rows: []string{connectionsRow, routesRow}, contenders: []string{warrenWSS},
	run: func(b *bench) (err error) {
		if b.rows.has(connectionsRow) {
			err = b.scaleConnections()
		}
		if b.rows.has(routesRow) {
			err = errors.Join(err, b.scaleRoutes())
		}
		return err
	},
}

const (
	connectionsRow = "connections"
	routesRow      = "routes"
	// flat allows for the noise between two measurements of one cost.
	flat = 1.1

	routesPerWorkload = 10
)

var (
	routeCounts = []int{10, 30000}

	heldOpen    = metric{label: "connections that were open at once and answered twice", unit: "in all"}
	openingCost = costOf("opening one")
	echoCost    = costOf("an echo on 64 more")
)

// A step raises the number of open connections. Those that have a name are compared.
type step struct {
	name string
	to   int
}

var steps = []step{{"", 1000}, {"from 1,000 to 3,000", 3000}, {"", 8000}, {"from 8,000 to 10,000", 10000}, {"from 10,000 to 15,000", 15000}}

func (b *bench) scaleConnections() (err error) {
	b.printf("\nOne gateway and one agent take on more and more TCP connections. Processor time is that of both.\n")
	var res results
	for round := 0; round < b.rounds && err == nil; round++ {
		err = b.withRig(func(r *rig.Rig) error { return holdConnections(r, b.duration, &res) })
	}
	b.figures(&res)
	few, many, most := steps[1], steps[3], steps[4]
	targets := []target{limitOn(&res, heldOpen, most.name, float64(most.to))}
	for _, m := range []metric{openingCost, echoCost, gatewayPerConnection, agentPerConnection} {
		targets = append(targets, limitOnRatio(&res, m, many.name, few.name, flat))
	}
	b.targets(targets)
	return err
}

func holdConnections(r *rig.Rig, d time.Duration, res *results) error {
	t, err := contender{name: warrenWSS, start: startWarren("websocket", false)}.open(r)
	if err != nil {
		return err
	}
	var all holding
	defer all.close()
	var record recorder
	for _, s := range steps {
		if record = res.of(s.name); s.name == "" {
			record = func(metric, tally, ...float64) {} // A connection that failed is missing at the end.
		}
		added, err := t.hold(s.to-len(all.conns), record)
		if all.conns = append(all.conns, added.conns...); err != nil {
			return err
		}
		record(openingCost, tally{}, added.cost.Seconds()*1e6/float64(len(added.conns)))
		if err := (load{cost: echoCost, run: echoLoad}).measure(t, d, record); err != nil {
			return err
		}
	}
	answered, errs := all.finish()
	record(heldOpen, errs, float64(answered))
	return nil
}

func (b *bench) scaleRoutes() error {
	b.printf("\nEach column is an installation with that many HTTP hosts, %d to an RDEAgent. Requests go to one of them.\n", routesPerWorkload)
	var res results
	err := b.withRig(func(r *rig.Rig) error {
		tunnels := map[int]*tunnel{}
		for _, count := range routeCounts {
			t, err := withRoutes(r, count)
			if err != nil {
				return err
			}
			tunnels[count] = t
		}
		requests := load{cost: requestCost, run: httpLoad}
		for round := range b.rounds {
			for _, count := range rotated(routeCounts, round) {
				if err := requests.measure(tunnels[count], b.duration, res.of(wholeNumber(count))); err != nil {
					return err
				}
			}
		}
		return nil
	})
	b.figures(&res)
	b.targets([]target{limitOnRatio(&res, requestCost, wholeNumber(slices.Max(routeCounts)), wholeNumber(slices.Min(routeCounts)), flat)})
	return err
}

// withRoutes returns once the gateway knows every host.
func withRoutes(r *rig.Rig, count int) (*tunnel, error) {
	e, err := newEstate(r, 1)
	if err != nil {
		return nil, err
	}
	defer e.api.Close()
	var services []crds.Service
	for i := range routesPerWorkload {
		services = append(services, e.httpService(fmt.Sprint("web", i)))
	}
	if err := e.grow(count/routesPerWorkload-1, func(int) []crds.Service { return services }); err != nil {
		return nil, err
	}
	// Changes reach the gateway in order, and this is the last.
	subject := e.subject(services...)
	if _, err := declare(e.api, subject); err != nil {
		return nil, err
	}
	g := e.gateways[0]
	t := &tunnel{
		entrance: entrance{http: g.Addr(e.HTTPPort), host: subject.Host(services[0].Name, estateDomain)},
		gateways: []*rig.Process{g.Process}, agents: []*rig.Process{e.agent},
	}
	return t, rig.Poll(rig.Timeout, t.checkHTTP)
}
