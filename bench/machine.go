package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/warren-rde/warren/test/rig"
)

// describeMachine includes the load, because figures from a busy machine mean little.
func describeMachine() string {
	text := fmt.Sprintf("%s/%s, %d cores, %s", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	if model, err := procField("/proc/cpuinfo", "model name"); err == nil {
		text += ", " + model
	}
	if memory, err := procBytes("/proc/meminfo", "MemTotal"); err == nil {
		text += fmt.Sprintf(", %.0f GB of memory", memory/1e9)
	}
	if release, err := os.ReadFile("/proc/sys/kernel/osrelease"); err == nil {
		text += ", kernel " + strings.TrimSpace(string(release))
	}
	if loads, err := os.ReadFile("/proc/loadavg"); err == nil {
		load, _, _ := strings.Cut(string(loads), " ")
		text += "; load average " + load + " at the start"
	}
	return text + ". Load generators and backends share the cores with what they measure."
}

// procField returns the value from the first line "name: value" of a file.
func procField(path, name string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(data)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, name)
}

func procBytes(path, name string) (float64, error) {
	value, err := procField(path, name)
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
	return kibibytes * 1024, err
}

// family returns the IDs of the processes and of all their descendants. sshd does its work in those.
func family(processes []*rig.Process) []int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc") // Without it, reading the processes' own figures fails.
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			field, _ := procField(fmt.Sprintf("/proc/%d/status", pid), "PPid") // It may have ended.
			parent, _ := strconv.Atoi(field)
			children[parent] = append(children[parent], pid)
		}
	}
	var pids []int
	for _, p := range processes {
		pids = append(pids, p.PID())
	}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
	}
	return pids
}

// resident returns the bytes of memory that the processes hold between them.
func resident(processes ...*rig.Process) (float64, error) {
	var sum float64
	for _, pid := range family(processes) {
		bytes, err := procBytes(fmt.Sprintf("/proc/%d/status", pid), "VmRSS")
		if err != nil {
			return 0, fmt.Errorf("memory of process %d: %w", pid, err)
		}
		sum += bytes
	}
	return sum, nil
}

// cpuDuring returns the processor time that the processes use while work runs.
func cpuDuring(processes []*rig.Process, work func()) (used time.Duration, err error) {
	pids := family(processes)
	add := func(sign time.Duration) {
		for _, pid := range pids {
			total, failed := cpuTime(pid)
			used, err = used+sign*total, errors.Join(err, failed)
		}
	}
	add(-1)
	work()
	add(1)
	return used, err
}

// cpuTime returns the user and system time that a process has used.
func cpuTime(pid int) (time.Duration, error) {
	const tick = 10 * time.Millisecond // Linux reports in these, whatever its own rate.
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// The fields are counted from the end of the name, which may hold spaces.
	stat := string(data)
	var user, system int64
	_, err = fmt.Sscan(strings.Join(strings.Fields(stat[strings.LastIndex(stat, ")"):])[12:], " "), &user, &system)
	return time.Duration(user+system) * tick, err
}
