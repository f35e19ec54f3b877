package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/warren-rde/warren/internal/rig"
)

// longEnough is the shortest run whose levels are judged. A quarter of it is the
// five minutes after which a control plane stores its workloads' history.
const longEnough = 20 * time.Minute

// A quantity is something that must level off. Its slack is in its unit.
type quantity struct {
	name  string
	unit  float64
	slack float64
}

var (
	memory      = quantity{"memory, MB", 1e6, 8}
	heap        = quantity{"live heap, MB", 1e6, 1}
	goroutines  = quantity{"goroutines", 1, 10}
	descriptors = quantity{"descriptors", 1, 6}
	etcdFile    = quantity{"file, MB", 1e6, 0.5}
	etcdInUse   = quantity{"of that in use, MB", 1e6, 0.25}
	etcdKeys    = quantity{"keys", 1, 40}
)

// A gauge is one quantity of one process that lives for the whole run.
type gauge struct {
	quantity
	process string
	// read is nil if the samples come from a trace, at the end.
	read    func() (float64, error)
	traced  *rig.Process
	samples []float64
}

// A meter has the gauges, and the servers whose profiles would explain them.
type meter struct {
	gauges  []*gauge
	servers map[string]*rig.Server
}

func (s *soak) sampleInterval() time.Duration { return max(s.duration/240, time.Second) }

func (s *soak) newMeter() *meter {
	m := &meter{servers: map[string]*rig.Server{}}
	m.addServer("etcd", s.etcd.Server)
	m.add("etcd", etcdFile, metric(s.etcd.Server, "etcd_mvcc_db_total_size_in_bytes", 1))
	m.add("etcd", etcdInUse, metric(s.etcd.Server, "etcd_mvcc_db_total_size_in_use_in_bytes", 1))
	m.add("etcd", etcdKeys, metric(s.etcd.Server, "etcd_debugging_mvcc_keys_total", 1))
	for i, cp := range s.controlPlanes[1:] {
		m.addServer(fmt.Sprint("control-plane-", i+1), cp.Server)
	}
	for i, g := range s.steadyGateways() {
		m.addServer(fmt.Sprint("gateway-", i+1), g.Server)
	}
	for _, w := range s.with(anchored, roaming, sleepy) {
		name := "agent-" + w.Name
		m.addProcess(name, w.agent)
		m.gauges = append(m.gauges, &gauge{quantity: goroutines, process: name, traced: w.agent})
	}
	return m
}

func (m *meter) add(process string, q quantity, read func() (float64, error)) {
	m.gauges = append(m.gauges, &gauge{quantity: q, process: process, read: read})
}

func (m *meter) addServer(name string, server *rig.Server) {
	m.servers[name] = server
	m.addProcess(name, server.Process)
	m.add(name, goroutines, metric(server, "go_goroutines", 1))
	// The collector's goal is twice what it last found alive, so none need be forced.
	m.add(name, heap, metric(server, "go_memstats_next_gc_bytes", 0.5))
}

func (m *meter) addProcess(name string, p *rig.Process) {
	add := func(q quantity, read func(procfs.Proc) (float64, error)) {
		m.add(name, q, func() (float64, error) {
			proc, err := procfs.NewProc(p.PID())
			if err := errors.Join(p.Alive(), err); err != nil {
				return 0, err
			}
			return read(proc)
		})
	}
	// The rest of the resident set is pages of the program, which the kernel can drop.
	add(memory, func(proc procfs.Proc) (float64, error) {
		status, err := proc.NewStatus()
		return float64(status.RssAnon), err
	})
	add(descriptors, func(proc procfs.Proc) (float64, error) {
		n, err := proc.FileDescriptorsLen()
		return float64(n), err
	})
}

func metric(server *rig.Server, name string, factor float64) func() (float64, error) {
	return func() (float64, error) {
		value, err := server.Metric(name)
		if err == nil && value == 0 {
			err = fmt.Errorf("there is no metric %s", name)
		}
		return factor * value, err
	}
}

// measure samples until the run is over, or a gauge cannot be read.
func (s *soak) measure(ctx context.Context, m *meter) {
	began, early := time.Now(), true
	err := m.sample()
	for n := time.Duration(1); err == nil && s.pause(time.Until(began.Add(n*s.sampleInterval()))); n++ {
		if err = m.sample(); err == nil && early && time.Since(began) > s.duration/4 {
			early, err = false, m.saveProfiles(s.logs, "early")
		}
	}
	for _, g := range m.gauges {
		if g.traced != nil {
			g.samples = tracedGoroutines(g.traced.Log())
		}
	}
	if err := errors.Join(err, m.saveProfiles(s.logs, "late")); err != nil && ctx.Err() == nil {
		s.journal.fail("measuring", err)
	}
}

func (m *meter) sample() error {
	for _, g := range m.gauges {
		if g.read == nil {
			continue
		}
		value, err := g.read()
		if err != nil {
			return fmt.Errorf("%s of %s: %w", g.name, g.process, err)
		}
		g.samples = append(g.samples, value/g.unit)
	}
	return nil
}

// saveProfiles is for `go tool pprof -base EARLY LATE`, which shows what has grown.
func (m *meter) saveProfiles(dir, when string) error {
	for name, server := range m.servers {
		for _, profile := range []string{"heap", "goroutine"} {
			data, err := server.AdminGet("/debug/pprof/" + profile)
			if err == nil {
				err = os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s.%s.%s.pprof", name, profile, when)), []byte(data), 0o600)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// save writes a line of samples for each gauge.
func (m *meter) save(dir string) error {
	var b strings.Builder
	for _, g := range m.gauges {
		fmt.Fprintf(&b, "%s\t%s", g.process, g.name)
		for _, sample := range g.samples {
			fmt.Fprintf(&b, "\t%.5g", sample)
		}
		b.WriteByte('\n')
	}
	return os.WriteFile(filepath.Join(dir, "samples.tsv"), []byte(b.String()), 0o600)
}
