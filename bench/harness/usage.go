package harness

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// Settle is the quiet time before memory is read. No collector is run for it.
const Settle = 500 * time.Millisecond

// Usage is what some processes hold, and have used so far.
type Usage struct {
	// Memory is the resident set in bytes, and Anonymous the part of it that is in no file.
	Memory, Anonymous float64
	// CPU is user and system time, in seconds.
	CPU float64
}

// Usage sums up the processes and all their descendants, in which sshd does its work.
func (t *Trial) Usage(processes ...*rig.Process) (sum Usage) {
	children := map[int][]int{}
	for _, proc := range must.Get(procfs.AllProcs())(t) {
		if stat, err := proc.Stat(); err == nil { // It may have ended.
			children[stat.PPID] = append(children[stat.PPID], proc.PID)
		}
	}
	var pids []int
	for _, p := range processes {
		must.Do(t, p.Alive())
		pids = append(pids, p.PID())
	}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, children[pids[i]]...)
		proc := must.Get(procfs.NewProc(pids[i]))(t)
		status := must.Get(proc.NewStatus())(t)
		sum.Memory += float64(status.VmRSS)
		sum.Anonymous += float64(status.RssAnon)
		sum.CPU += must.Get(proc.Stat())(t).CPUTime()
	}
	return sum
}

// ProcField returns the value from the first line "name: value" of a file, or "" if there is none.
func ProcField(path, name string) string {
	data, _ := os.ReadFile(path) // A file that cannot be read has no such line.
	for line := range strings.Lines(string(data)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// describeMachine includes the load, because figures from a busy machine mean little.
func describeMachine() string {
	text := fmt.Sprintf("%s/%s, %d cores, %s", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	if model := ProcField("/proc/cpuinfo", "model name"); model != "" {
		text += ", " + model
	}
	_ = must.Try(func(t must.TB) { // Without /proc the rest is left out.
		proc := must.Get(procfs.NewDefaultFS())(t)
		text += fmt.Sprintf(", %.0f GB of memory", float64(*must.Get(proc.Meminfo())(t).MemTotalBytes)/1e9)
		text += ", kernel " + must.Get(proc.SysctlStrings("kernel.osrelease"))(t)[0]
		text += fmt.Sprintf("; load average %.2f at the start", must.Get(proc.LoadAvg())(t).Load1)
	})
	return text + ". Load generators and backends share the cores with what they measure."
}
