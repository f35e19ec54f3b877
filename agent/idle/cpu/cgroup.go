package cpu

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Cgroup returns a function that reads the processor time that this process's cgroup has used, given
// the root of the file system. The cgroup is found only once, so it stays the whole container's even
// if an init system there moves the process.
func Cgroup(root fs.FS) func() (time.Duration, error) {
	read := func(file string) string {
		data, _ := fs.ReadFile(root, file) // What is missing has no number in it.
		return string(data)
	}
	var counters []func() (time.Duration, error)
	for line := range strings.Lines(read("proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		// A container may have only its own cgroup mounted, in place of the root.
		for _, dir := range []string{fields[2], "/"} {
			if fields[1] == "" {
				counters = append(counters, func() (time.Duration, error) {
					_, usage, _ := strings.Cut(read(path.Join("sys/fs/cgroup", dir, "cpu.stat")), "usage_usec ")
					return parseCount(usage, time.Microsecond)
				})
			} else if slices.Contains(strings.Split(fields[1], ","), "cpuacct") {
				counters = append(counters, func() (time.Duration, error) {
					return parseCount(read(path.Join("sys/fs/cgroup", fields[1], dir, "cpuacct.usage")), time.Nanosecond)
				})
			}
		}
	}
	for _, counter := range counters {
		if _, err := counter(); err == nil {
			return counter
		}
	}
	return func() (time.Duration, error) { return 0, errors.New("no cgroup counts this process's processor time") }
}

// parseCount reads the number on the first line.
func parseCount(text string, unit time.Duration) (time.Duration, error) {
	line, _, _ := strings.Cut(text, "\n")
	count, err := strconv.ParseInt(line, 10, 64)
	return time.Duration(count) * unit, err
}
