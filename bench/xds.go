package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/test/rig"
)

const (
	growthRow    = "growth"
	listenersRow = "listeners"

	gatewayChanges = 200
	// envoyIP is not a gateway's, as both listen on the same ports.
	envoyIP = "127.0.0.2"
)

var xdsSuite = suite{
	name: "xds", rows: []string{growthRow, listenersRow},
	contenders: append([]string{warrenWSS}, names(envoyModes, envoyMode.contender)...), run: runXDS,
}

var (
	applyMedian    = metric{label: "from apply until the route serves, median", unit: "ms", lowerIsBetter: true}
	applyTail      = metric{label: "from apply until the route serves, 99th percentile", unit: "ms", lowerIsBetter: true}
	sentPerChange  = metric{label: "sent to the gateway per change", unit: "KB", lowerIsBetter: true}
	estateControl  = metric{label: "memory of the control plane", unit: "MB", lowerIsBetter: true}
	estateGateway  = metric{label: "memory of the gateway that carried the API's calls", unit: "MB", lowerIsBetter: true}
	newcomerReady  = metric{label: "a new gateway, from start until ready", unit: "s", lowerIsBetter: true}
	newcomerMemory = metric{label: "memory of that new gateway", unit: "MB", lowerIsBetter: true}
)

// sizes is a flag with a rising list of numbers.
type sizes []int

func (s *sizes) String() string { return strings.Join(names(*s, strconv.Itoa), ",") }

func (s *sizes) Set(list string) error {
	*s = nil
	last := 0
	for item := range strings.SplitSeq(list, ",") {
		n, err := strconv.Atoi(item)
		if err != nil || n <= last {
			return fmt.Errorf("%q is not a number above %d", item, last)
		}
		*s, last = append(*s, n), n
	}
	return nil
}

func runXDS(b *bench) error {
	modes := slices.DeleteFunc(slices.Clone(envoyModes), func(m envoyMode) bool { return !b.contenders.has(m.contender()) })
	if len(modes) > 0 {
		version, err := envoyVersion()
		if err != nil {
			version, modes = "**absent**: "+err.Error(), nil
		}
		b.printf("\nEnvoy: %s. It is started once for each column, and gets %d changes.\n", version, envoyChanges)
	}
	var err error
	if b.rows.has(growthRow) {
		err = b.runGrowth(modes)
	}
	if b.rows.has(listenersRow) && len(modes) > 0 {
		err = errors.Join(err, b.runListeners(modes))
	}
	return err
}

func fleetColumn(size int) string { return wholeNumber(size) + " RDEAgents" }

func (b *bench) runGrowth(modes []envoyMode) error {
	b.printf("\nOne installation grows by RDEAgents with three HTTP services each and no agent. A change replaces the HTTP service of one more, whose agent is connected. "+
		"It is timed from the start of the PUT until the new host, asked every %v, returns the backend's page. A round has %d changes. etcd does not sync to disk.\n", probePause, gatewayChanges)
	var res results
	err := b.withRig(func(r *rig.Rig) error {
		e, err := newEstate(r, 1)
		if err != nil {
			return err
		}
		defer e.api.Close()
		for _, size := range b.xdsSizes {
			record := res.of(fleetColumn(size))
			if err := e.grow(size, e.threeHTTP); err != nil {
				return err
			}
			if b.contenders.has(warrenWSS) {
				if err := e.measureGateways(b.rounds, record); err != nil {
					return err
				}
			}
			for _, mode := range modes {
				if err := e.measureEnvoy(mode, e.changeHTTP, mode.labelled(record)); err != nil {
					return err
				}
			}
		}
		return nil
	})
	b.figures(&res)

	var targets []target
	for i, column := range names(b.xdsSizes, fleetColumn) {
		targets = append(targets, limitOn(&res, applyTail, column, 50))
		if i > 0 {
			targets = append(targets, limitOnRatio(&res, applyTail, column, fleetColumn(b.xdsSizes[0]), 2))
		}
		targets = append(targets, limitOn(&res, sentPerChange, column, 10), limitOn(&res, newcomerReady, column, 3),
			limitOn(&res, estateControl, column, 500), limitOn(&res, estateGateway, column, 250))
	}
	b.targets(targets)
	return err
}

func (e *estate) threeHTTP(int) []crds.Service {
	return []crds.Service{e.httpService("web"), e.httpService("api"), e.httpService("docs")}
}

func (e *estate) measureGateways(rounds int, record recorder) error {
	for range rounds {
		if err := e.measureChanges(record); err != nil {
			return err
		}
	}
	return e.measureNewcomers(rounds, record)
}

// measureChanges counts on the gateway being the control plane's only proxy.
func (e *estate) measureChanges(record recorder) error {
	const sent = "warren_xds_sent_bytes_total"
	cp, g := e.ControlPlanes[0], e.gateways[0]
	time.Sleep(settle)
	before, err := cp.Metric(sent)
	if err != nil {
		return err
	}
	if err := timeChanges(gatewayChanges, e.changeHTTP, g.IP, record); err != nil {
		return err
	}
	time.Sleep(settle)
	after, errSent := cp.Metric(sent)
	control, errControl := resident(cp.Process)
	gateway, errGateway := resident(g.Process)
	if err := errors.Join(errSent, errControl, errGateway); err != nil {
		return err
	}
	if after <= before {
		return fmt.Errorf("%s did not grow", sent)
	}
	record(sentPerChange, tally{}, (after-before)/gatewayChanges/1e3)
	record(estateControl, tally{}, control/1e6)
	record(estateGateway, tally{}, gateway/1e6)
	return nil
}
