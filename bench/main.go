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
	"strings"
	"time"

	"github.com/warren-rde/warren/test/rig"
)

// A suite is a group of measurements with one heading in the report.
type suite struct {
	name string
	// rows and contenders are the names by which flags can select within it.
	rows, contenders []string
	run              func(*bench) error
}

var suites = []suite{
	tunnelSuite,
	layoutSuite,
	scaleSuite,
	fleetSuite,
	failoverSuite,
	kubernetesSuite,
	sleepSuite,
	xdsSuite,
	coreSuite,
}

// children are the parts of this program that run in processes of their own.
var children = map[string]func(args []string) error{
	"backend": runBackend,
	"agents":  runAgents,
}

// onlySuite is the variable that names the one suite to measure, when this program has run itself again.
const onlySuite = "WARREN_BENCH_SUITE"

// A bench is one run: its options and its report.
type bench struct {
	*report
	bin, dir                 string
	suite                    string // the one that is running
	suites, rows, contenders filter
	rounds                   int
	duration                 time.Duration
	idleConnections          int
	fleetSize                int
	fleetQUIC                bool
	wakes                    int
	services                 int
	nodesDuration            time.Duration
	xdsSizes                 sizes
	xdsListeners             int
}

func main() {
	run, args := runBench, os.Args[1:]
	if len(args) > 0 && children[args[0]] != nil {
		run, args = children[args[0]], args[1:]
	}
	if err := run(args); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runBench(args []string) error {
	b, err := parseFlags(args)
	if err != nil {
		return err
	}
	chosen := slices.DeleteFunc(slices.Clone(suites), func(s suite) bool {
		return !b.suites.has(s.name) || !slices.ContainsFunc(s.rows, b.rows.has) || !slices.ContainsFunc(s.contenders, b.contenders.has)
	})
	if len(chosen) == 0 {
		return errors.New("no suite has both one of these rows and one of these contenders")
	}
	if b.bin, err = rig.Build("bin"); err != nil {
		return err
	}

	command, machine, only := strings.Join(append([]string{"bench"}, args...), " "), describeMachine(), os.Getenv(onlySuite)
	if only == "" {
		b.printf("# Warren benchmark\n\n%s\n\nOptions: `%s`. A figure is the median of its rounds (%d), with the lowest and highest in brackets. A KB is 1,000 bytes.\n",
			machine, command, b.rounds)
	}
	for _, s := range chosen {
		if only == "" {
			b.printf("\n## %s\n", s.name)
		} else if only != s.name {
			continue
		}
		b.suite, b.record = s.name, record{Command: command, Machine: machine}
		err := s.run(b)
		if len(b.record.Figures) > 0 {
			err = errors.Join(err, b.save(s.name+".json", b.record.writeJSON))
		}
		if err != nil {
			b.fail("the suite stopped", err)
		}
	}
	if b.failures > 0 {
		return fmt.Errorf("the report shows %d failures", b.failures)
	}
	return nil
}

func parseFlags(args []string) (*bench, error) {
	var names, rows, contenders []string
	for _, s := range suites {
		names, rows, contenders = append(names, s.name), append(rows, s.rows...), append(contenders, s.contenders...)
	}
	b := &bench{report: &report{out: os.Stdout}, xdsSizes: sizes{100, 1000, 10000}}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	b.suites.define(flags, "suite", names)
	b.rows.define(flags, "rows", rows)
	b.contenders.define(flags, "contenders", contenders)
	flags.StringVar(&b.dir, "out", filepath.Join("bin", "results"), "the `directory` for each suite's JSON, and the chart")
	flags.IntVar(&b.rounds, "rounds", 3, "how many times to measure each figure")
	seconds := flags.Float64("seconds", 1.5, "how long each load runs")
	flags.IntVar(&b.idleConnections, "idle-connections", 4000, "how many connections the memory row opens")
	flags.IntVar(&b.fleetSize, "fleet-size", 10000, "how many agents the fleet has")
	flags.BoolVar(&b.fleetQUIC, "fleet-quic", false, "also measure a fleet on QUIC")
	flags.IntVar(&b.wakes, "wakes", 200, "how many wakes make one round of the wake and coordination rows")
	flags.IntVar(&b.services, "services", 5000, "how many annotated Services the ebpf and nodes suites have")
	flags.DurationVar(&b.nodesDuration, "nodes-duration", 3*time.Minute, "how long the nodes suite's load lasts, over all rounds; etcd's size needs about two minutes to level off")
	flags.Var(&b.xdsSizes, "xds-sizes", "a rising, comma-separated `list` of how many RDEAgents the xds suite has")
	flags.IntVar(&b.xdsListeners, "xds-listeners", 1000, "how many TCP services the listeners row has")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	b.duration = time.Duration(*seconds * float64(time.Second))
	switch {
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; -h lists the options", flags.Arg(0))
	case b.rounds < 1 || b.duration <= 0 || b.idleConnections < 1 || b.fleetSize < 1 || b.wakes < 1:
		return nil, errors.New("-rounds, -seconds, -idle-connections, -fleet-size and -wakes must be above zero")
	case b.services < 100 || b.services > 20000:
		return nil, errors.New("-services must be from 100 to 20000")
	case b.xdsListeners < 1 || b.xdsListeners > 5000:
		return nil, errors.New("-xds-listeners must be from 1 to 5000")
	case b.nodesDuration < time.Duration(b.rounds)*time.Second:
		return nil, errors.New("-nodes-duration must be at least a second for each round")
	}
	return b, nil
}

// A filter is a flag that selects names. An empty one selects all.
type filter []string

func (f *filter) has(name string) bool { return len(*f) == 0 || slices.Contains(*f, name) }

func (f *filter) define(flags *flag.FlagSet, name string, known []string) {
	choices := strings.Join(slices.Compact(slices.Sorted(slices.Values(known))), ", ")
	flags.Func(name, "a comma-separated `list` out of "+choices+" (default all)", func(list string) error {
		for item := range strings.SplitSeq(list, ",") {
			if !slices.Contains(known, item) {
				return fmt.Errorf("%q is not one of %s", item, choices)
			}
			*f = append(*f, item)
		}
		return nil
	})
}

// withRig runs do on a rig of its own, and ends all that it started.
func (b *bench) withRig(do func(*rig.Rig) error) error {
	r, err := rig.New(b.bin)
	if err != nil {
		return err
	}
	if err = do(r); err != nil {
		fmt.Fprint(os.Stderr, r.Logs(10))
	}
	return errors.Join(err, r.Close())
}

// startChild runs one of the children.
func startChild(r *rig.Rig, host rig.Host, args ...string) (*rig.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return r.Start(rig.Command{Host: host, Program: self, Args: args})
}

func progress(format string, args ...any) {
	fmt.Fprintf(os.Stderr, time.Now().Format(time.TimeOnly)+" "+format+"\n", args...)
}
