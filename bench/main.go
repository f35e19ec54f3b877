// Bench measures Warren's real programs on this machine, beside their peers,
// and prints the results as Markdown. It also saves them as JSON, and a chart.
// Progress goes to standard error.
//
// It exits with 1 if anything failed. A missed target is a result, not a failure.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warren-rde/warren/bench/core"
	"github.com/warren-rde/warren/bench/failover"
	"github.com/warren-rde/warren/bench/fleet"
	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/load"
	"github.com/warren-rde/warren/bench/kubernetes"
	"github.com/warren-rde/warren/bench/layout"
	"github.com/warren-rde/warren/bench/scale"
	"github.com/warren-rde/warren/bench/sleep"
	"github.com/warren-rde/warren/bench/tunnel"
	"github.com/warren-rde/warren/bench/xds"
)

var suites = append([]harness.Suite{
	tunnel.Suite, layout.Suite, scale.Suite, fleet.Suite, failover.Suite, kubernetes.Suite, sleep.Suite, xds.Suite, core.Suite,
}, linuxSuites...)

// children are the parts of this program that run in processes of their own.
var children = map[string]func(args []string) error{
	"backend": load.RunBackend,
	"agents":  fleet.RunAgents,
}

func main() {
	run, args := runSuites, os.Args[1:]
	if len(args) > 0 && children[args[0]] != nil {
		run, args = children[args[0]], args[1:]
	}
	if err := run(args); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runSuites(args []string) error {
	var names, rows, systems []string
	for _, s := range suites {
		names, rows, systems = append(names, s.Name), append(rows, s.Rows...), append(systems, s.Systems...)
	}
	o := harness.Options{Command: strings.Join(append([]string{"bench"}, args...), " "), XDSSizes: []int{100, 1000, 10000}}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	filterFlag(flags, &o.Suites, "suite", names)
	filterFlag(flags, &o.Rows, "rows", rows)
	filterFlag(flags, &o.Systems, "contenders", systems)
	flags.StringVar(&o.Dir, "out", filepath.Join("bin", "results"), "the `directory` for each suite's JSON, and the chart")
	flags.IntVar(&o.Rounds, "rounds", 3, "how many times to measure each figure")
	seconds := flags.Float64("seconds", 1.5, "how long each load runs")
	flags.IntVar(&o.IdleConnections, "idle-connections", 4000, "how many connections the memory row opens")
	flags.IntVar(&o.FleetSize, "fleet-size", 10000, "how many agents the fleet has")
	flags.BoolVar(&o.FleetQUIC, "fleet-quic", false, "also measure a fleet on QUIC")
	flags.IntVar(&o.Wakes, "wakes", 200, "how many wakes make one round of the wake and coordination rows")
	flags.IntVar(&o.Services, "services", 5000, "how many annotated Services the ebpf and nodes suites have")
	flags.DurationVar(&o.NodesDuration, "nodes-duration", 3*time.Minute, "how long the nodes suite's load lasts, over all rounds; etcd's size needs about two minutes to level off")
	flags.Func("xds-sizes", "a rising, comma-separated `list` of how many RDEAgents the xds suite has (default 100,1000,10000)", func(list string) (err error) {
		o.XDSSizes, err = parseRising(list)
		return err
	})
	flags.IntVar(&o.XDSListeners, "xds-listeners", 1000, "how many TCP services the listeners row has")
	if err := flags.Parse(args); err != nil {
		return err
	}
	o.Duration = time.Duration(*seconds * float64(time.Second))
	switch {
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; -h lists the options", flags.Arg(0))
	case o.Rounds < 1 || o.Duration <= 0 || o.IdleConnections < 1 || o.FleetSize < 1 || o.Wakes < 1:
		return errors.New("-rounds, -seconds, -idle-connections, -fleet-size and -wakes must be above zero")
	case o.Services < 100 || o.Services > 20000:
		return errors.New("-services must be from 100 to 20000")
	case o.XDSListeners < 1 || o.XDSListeners > 5000:
		return errors.New("-xds-listeners must be from 1 to 5000")
	case o.NodesDuration < time.Duration(o.Rounds)*time.Second:
		return errors.New("-nodes-duration must be at least a second for each round")
	}
	return harness.RunSuites(o, suites)
}

func filterFlag(flags *flag.FlagSet, filter *harness.Filter, name string, known []string) {
	choices := strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), ", ")
	flags.Func(name, "a comma-separated `list` out of "+choices+" (default all)", func(list string) error {
		for item := range strings.SplitSeq(list, ",") {
			if !slices.Contains(known, item) {
				return fmt.Errorf("%q is not one of %s", item, choices)
			}
			*filter = append(*filter, item)
		}
		return nil
	})
}

func parseRising(list string) (numbers []int, _ error) {
	last := 0
	for item := range strings.SplitSeq(list, ",") {
		n, err := strconv.Atoi(item)
		if err != nil || n <= last {
			return nil, fmt.Errorf("%q is not a number above %d", item, last)
		}
		numbers, last = append(numbers, n), n
	}
	return numbers, nil
}
