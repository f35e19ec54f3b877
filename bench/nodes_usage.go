//go:build linux

package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/warren-rde/warren/test/rig"
)

var (
	daemonResident  = metric{label: "resident memory", unit: "MB", lowerIsBetter: true}
	daemonAnonymous = metric{label: "of that, anonymous", unit: "MB", lowerIsBetter: true}
	daemonMaps      = metric{label: "kernel memory of its BPF maps", unit: "MB", lowerIsBetter: true}
	daemonCPU       = metric{label: "CPU", unit: "cores", lowerIsBetter: true}
	// etcd leaves out a report of steady traffic that another node has made too.
	daemonUpdates = metric{label: "its own activity updates that were not left out as repeats", unit: "per s"}
)

// meterDaemon returns a function that records what a daemon has used since.
func meterDaemon(daemon *rig.Server, record recorder) (func() error, error) {
	counters := func() (time.Duration, float64, error) {
		cpu, errCPU := cpuTime(daemon.PID())
		updates, errUpdates := daemon.Metric("warren_node_pushed_total", "kind=activity")
		return cpu, updates, errors.Join(errCPU, errUpdates)
	}
	began := time.Now()
	cpuBefore, updatesBefore, err := counters()
	return func() error {
		cpu, updates, errCounters := counters()
		seconds := time.Since(began).Seconds()
		all, errAll := resident(daemon.Process)
		anonymous, errAnonymous := procBytes(fmt.Sprintf("/proc/%d/status", daemon.PID()), "RssAnon")
		maps, errMaps := mapMemory(daemon.PID())
		if err := errors.Join(errCounters, errAll, errAnonymous, errMaps); err != nil {
			return err
		}
		record(daemonResident, tally{}, all/1e6)
		record(daemonAnonymous, tally{}, anonymous/1e6)
		record(daemonMaps, tally{}, maps/1e6)
		record(daemonCPU, tally{}, (cpu-cpuBefore).Seconds()/seconds)
		record(daemonUpdates, tally{}, (updates-updatesBefore)/seconds)
		return nil
	}, err
}

// mapMemory returns the bytes that the kernel has for the BPF maps that a process holds open.
func mapMemory(pid int) (sum float64, err error) {
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
	if err != nil {
		return 0, err
	}
	seen := map[string]bool{}
	for _, file := range files {
		id, err := procField(file, "map_id")
		if err != nil || seen[id] {
			continue
		}
		text, errField := procField(file, "memlock")
		bytes, err := strconv.ParseFloat(text, 64)
		if err := errors.Join(errField, err); err != nil {
			return 0, err
		}
		seen[id], sum = true, sum+bytes
	}
	if len(seen) == 0 {
		return 0, fmt.Errorf("process %d has no BPF maps", pid)
	}
	return sum, nil
}

// wireBytes returns what has crossed the link of a process's host, both ways and with all headers.
func wireBytes(pid int) (float64, error) {
	const receivedColumn, sentColumn = 0, 8
	line, err := procField(fmt.Sprintf("/proc/%d/net/dev", pid), "eth0")
	if err != nil {
		return 0, err
	}
	columns := strings.Fields(line)
	received, errReceived := strconv.ParseFloat(columns[receivedColumn], 64)
	sent, errSent := strconv.ParseFloat(columns[sentColumn], 64)
	return received + sent, errors.Join(errReceived, errSent)
}
