// Package harness has what the benchmark's suites share: their options, trials
// that own real programs, installations of Warren, and readings of processes.
package harness

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/test/rig"
)

// These are the names of systems that several suites measure.
const (
	NoTunnel   = "no-tunnel"
	WarrenWSS  = "warren-wss"
	WarrenQUIC = "warren-quic"
	WarrenMesh = "warren-mesh"
	NodeDaemon = "node-daemon"
	// ControlPlane heads the figures that no transport has a part in.
	ControlPlane = "control plane"
)

// onlySuite is the variable that names the one suite to measure, when this program has run itself again.
const onlySuite = "WARREN_BENCH_SUITE"

// A Suite is a group of measurements with one heading in the report.
type Suite struct {
	Name string
	// Rows and Systems are the names by which the flags -rows and -contenders select within it.
	Rows, Systems []string
	Run           func(*Bench)
}

// Options are the command line, whose help describes them.
type Options struct {
	Command, Dir            string
	Suites, Rows, Systems   Filter
	Rounds                  int
	Duration, NodesDuration time.Duration
	IdleConnections         int
	FleetSize               int
	FleetQUIC               bool
	Wakes, Services         int
	XDSSizes                []int
	XDSListeners            int
}

// A Filter selects names. An empty one selects all.
type Filter []string

// Has reports whether the filter selects a name.
func (f Filter) Has(name string) bool { return len(f) == 0 || slices.Contains(f, name) }

// Select returns the names that the filter selects.
func (f Filter) Select(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !f.Has(name) })
}

// Names returns the name of each item.
func Names[T any](items []T, name func(T) string) (names []string) {
	for _, item := range items {
		names = append(names, name(item))
	}
	return names
}

// Rotated lets a different item go first in each round.
func Rotated[T any](items []T, round int) []T {
	first := round % max(len(items), 1)
	return slices.Concat(items[first:], items[:first])
}

// A Bench is one run: its options and its report.
type Bench struct {
	Options
	report.Report
	// Bin has Warren's programs.
	Bin string

	suite string // the one that is running
}

// RunSuites measures the suites that the options select, and prints the report.
func RunSuites(o Options, suites []Suite) error {
	suites = slices.DeleteFunc(slices.Clone(suites), func(s Suite) bool {
		return !o.Suites.Has(s.Name) || !slices.ContainsFunc(s.Rows, o.Rows.Has) || !slices.ContainsFunc(s.Systems, o.Systems.Has)
	})
	if len(suites) == 0 {
		return errors.New("no suite has both one of these rows and one of these contenders")
	}
	bin, err := rig.Build("bin")
	if err != nil {
		return err
	}
	b := &Bench{Options: o, Report: report.Report{Out: os.Stdout}, Bin: bin}
	machine, only := describeMachine(), os.Getenv(onlySuite)
	if only == "" {
		fmt.Fprintln(b.Out, "# Warren benchmark")
		b.Paragraph("%s\n\nOptions: `%s`. A figure is the median of its rounds (%d), with the lowest and highest in brackets. A KB is 1,000 bytes.", machine, o.Command, o.Rounds)
	}
	for _, s := range suites {
		if only == "" {
			b.Paragraph("## %s", s.Name)
		} else if only != s.Name {
			continue
		}
		b.suite, b.Record = s.Name, report.Record{Command: o.Command, Machine: machine}
		s.Run(b)
		if len(b.Record.Figures) > 0 {
			record, err := json.MarshalIndent(b.Record, "", "  ")
			b.Check("saving the figures", cmp.Or(err, b.Save(s.Name+".json", append(record, '\n'))))
		}
	}
	if b.Failures > 0 {
		return fmt.Errorf("the report shows %d failures", b.Failures)
	}
	return nil
}

// Save writes a file in the directory of results.
func (b *Bench) Save(name string, content []byte) error {
	path := filepath.Join(b.Dir, name)
	report.Progress("writing %s", path)
	return cmp.Or(os.MkdirAll(b.Dir, 0o750), os.WriteFile(path, content, 0o600))
}
