package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/rig"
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
	connectionCounts = []int{1000, 10000, 15000}
	routeCounts      = []int{10, 30000}

	heldOpen    = metric{label: "connections that were open at once and answered twice", unit: "in all"}
	openingCost = costOf("opening one")
	echoCost    = costOf("an echo on 64 of them")
)

func (b *bench) scaleConnections() (err error) {
	b.printf("\nEach column is a new gateway and agent that hold that many TCP connections. Processor time is that of both.\n")
	var res results
	for round := 0; round < b.rounds && err == nil; round++ {
		for _, count := range rotated(connectionCounts, round) {
			err = errors.Join(err, b.withRig(func(r *rig.Rig) error { return holdConnections(r, count, b.duration, res.of(wholeNumber(count))) }))
		}
	}
	b.figures(&res)
	few, many, most := wholeNumber(connectionCounts[0]), wholeNumber(connectionCounts[1]), connectionCounts[2]
	targets := []target{limitOn(&res, heldOpen, wholeNumber(most), float64(most))}
	for _, m := range []metric{openingCost, echoCost, gatewayPerConnection, agentPerConnection} {
		targets = append(targets, limitOnRatio(&res, m, many, few, flat))
	}
	b.targets(targets)
	return err
}

func holdConnections(r *rig.Rig, count int, d time.Duration, record recorder) error {
	t, err := contender{name: warrenWSS, start: startWarren("websocket", false)}.open(r)
	if err != nil {
		return err
	}
	held, err := t.hold(count, record)
	defer held.close()
	if err != nil {
		return err
	}
	record(openingCost, tally{}, held.cost.Seconds()*1e6/float64(count))
	busy := load{cost: echoCost, run: echoLoad}
	if err := busy.measure(t, d, record); err != nil {
		return err
	}
	answered, errs := held.finish()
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
	return t, rig.Poll(rig.Patience, t.checkHTTP)
}
