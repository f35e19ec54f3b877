package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/warren-rde/warren/internal/rig"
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

// resident returns the bytes of memory that the processes hold between them.
func resident(processes ...*rig.Process) (float64, error) {
	var sum float64
	for _, p := range processes {
		bytes, err := procBytes(fmt.Sprintf("/proc/%d/status", p.PID()), "VmRSS")
		if err != nil {
			return 0, fmt.Errorf("memory of %s: %w", p.Name, err)
		}
		sum += bytes
	}
	return sum, nil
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
