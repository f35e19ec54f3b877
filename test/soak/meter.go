package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// minJudgedDuration is the shortest run whose levels are judged. A quarter of it is the
// five minutes after which a control plane stores its workloads' history.
const minJudgedDuration = 20 * time.Minute

// A quantity is something that must level off. Its slack is so many of its units,
// plus a share of its level.
type quantity struct {
	name               string
	unit, slack, share float64
}

var (
	// An agent's memory can stay at its peak for minutes, some 4 MB above its troughs.
	memory      = quantity{name: "memory, MB", unit: 1e6, slack: 2, share: 0.25}
	heap        = quantity{name: "live heap, MB", unit: 1e6, slack: 1}
	goroutines  = quantity{name: "goroutines", unit: 1, slack: 10}
	descriptors = quantity{name: "descriptors", unit: 1, slack: 6}
	etcdFile    = quantity{name: "file, MB", unit: 1e6, slack: 1}
	etcdInUse   = quantity{name: "of that in use, MB", unit: 1e6, slack: 0.5}
	etcdKeys    = quantity{name: "keys", unit: 1, slack: 10}
)

// heapEvery is how many samples pass for each of the heap, which forces collections.
const heapEvery = 4

// A gauge is one quantity of one process that lives for the whole run.
type gauge struct {
	quantity
	process string
	// read is nil if the samples come from a trace, at the end.
	read    func(must.TB) float64
	traced  *rig.Process
	samples []float64
}

// A meter has the gauges, and the servers whose profiles would explain them.
type meter struct {
	gauges  []*gauge
	servers map[string]*rig.Server
}

func (s *soak) sampleInterval() time.Duration { return max(s.duration/240, time.Second/2) }

func (s *soak) newMeter() *meter {
	m := &meter{servers: map[string]*rig.Server{}}
	m.addServer("etcd", s.etcd.Server)
	m.add("etcd", etcdFile, metric(s.etcd.Server, "etcd_mvcc_db_total_size_in_bytes"))
	m.add("etcd", etcdInUse, metric(s.etcd.Server, "etcd_mvcc_db_total_size_in_use_in_bytes"))
	m.add("etcd", etcdKeys, metric(s.etcd.Server, "etcd_debugging_mvcc_keys_total"))
	for i, cp := range s.controlPlanes[1:] {
		m.addServer(fmt.Sprint("control-plane-", i+1), cp.Server)
	}
	for i, g := range s.stableGateways() {
		m.addServer(fmt.Sprint("gateway-", i+1), g.Server)
	}
	for _, w := range s.withRole(stable, roaming, sleeping) {
		name := "agent-" + w.Name
		m.addProcess(name, w.agent)
		m.gauges = append(m.gauges, &gauge{quantity: goroutines, process: name, traced: w.agent})
	}
	return m
}

func (m *meter) add(process string, q quantity, read func(must.TB) float64) {
	m.gauges = append(m.gauges, &gauge{quantity: q, process: process, read: read})
}

func (m *meter) addServer(name string, server *rig.Server) {
	m.servers[name] = server
	m.addProcess(name, server.Process)
	m.add(name, goroutines, metric(server, "go_goroutines"))
	m.add(name, heap, func(t must.TB) float64 {
		for range 2 { // The second collection empties the pools.
			must.Get(server.AdminGet("/debug/pprof/heap?gc=1"))(t)
		}
		// The collector's goal is twice what it found alive, whatever has been allocated since.
		return metric(server, "go_memstats_next_gc_bytes")(t) / 2
	})
}

func (m *meter) addProcess(name string, p *rig.Process) {
	proc := func(t must.TB) procfs.Proc {
		must.Do(t, p.Alive())
		return must.Get(procfs.NewProc(p.PID()))(t)
	}
	// The rest of the resident set is pages of the program, which the kernel can drop.
	m.add(name, memory, func(t must.TB) float64 { return float64(must.Get(proc(t).NewStatus())(t).RssAnon) })
	m.add(name, descriptors, func(t must.TB) float64 { return float64(must.Get(proc(t).FileDescriptorsLen())(t)) })
}

func metric(server *rig.Server, name string) func(must.TB) float64 {
	return func(t must.TB) float64 {
		value := must.Get(server.Metric(name))(t)
		if value == 0 {
			t.Fatal(server.Name, " has no metric ", name)
		}
		return value
	}
}

// measure samples until the run is over, or a gauge cannot be read.
func (s *soak) measure(ctx context.Context, m *meter) {
	err := must.Try(func(t must.TB) {
		defer m.saveProfiles(t, s.logs, "late")
		began, early := time.Now(), true
		for n := 0; s.pause(time.Until(began.Add(time.Duration(n) * s.sampleInterval()))); n++ {
			for _, g := range m.gauges {
				if g.read != nil && (g.quantity != heap || n%heapEvery == 0) {
					g.samples = append(g.samples, g.read(t)/g.unit)
				}
			}
			if early && time.Since(began) > s.duration/4 {
				early = false
				m.saveProfiles(t, s.logs, "early")
			}
		}
	})
	if err != nil && ctx.Err() == nil {
		s.journal.fail("measuring", err)
	}
	for _, g := range m.gauges {
		if g.traced != nil {
			g.samples = tracedGoroutines(g.traced.Log())
		}
	}
}

// saveProfiles is for `go tool pprof -base EARLY LATE`, which shows what has grown.
func (m *meter) saveProfiles(t must.TB, dir, when string) {
	for name, server := range m.servers {
		for _, profile := range []string{"heap", "goroutine"} {
			data := must.Get(server.AdminGet("/debug/pprof/" + profile))(t)
			must.Do(t, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s.%s.%s.pprof", name, profile, when)), []byte(data), 0o600))
		}
	}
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
