package docker

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// swapDelay spares a workload that is woken again soon the cost of reading its memory back.
const swapDelay = time.Minute

// offerToSwap asks the kernel, once in each sleep, to move the frozen members' memory to swap.
func (w *worker) offerToSwap() {
	if w.frozenAt.IsZero() {
		return
	}
	if due := w.frozenAt.Add(swapDelay); time.Now().Before(due) {
		w.wakeBy(due)
		return
	}
	w.frozenAt = time.Time{}
	for _, c := range w.containers.members().running() {
		// The write lasts until the memory is out, and a wake must not wait for that.
		if file, value := reclaimRequest("/", c.pid, c.id); file != "" {
			w.term.running.Go(func() {
				if err := os.WriteFile(file, []byte(value), 0); err != nil {
					w.term.Logger.Debug("not all of a frozen container's memory went to swap", "rdeagent", w.name.String(), "error", err)
				}
			})
		}
	}
}

// reclaimRequest returns what to write to which file so that a container's memory is reclaimed, given
// the root of the file system. It returns no file without swap, since only the cache would then be lost.
func reclaimRequest(root string, pid int, id string) (file, value string) {
	read := func(path ...string) string {
		data, _ := os.ReadFile(filepath.Join(root, filepath.Join(path...))) // What is missing counts as empty.
		return strings.TrimSpace(string(data))
	}
	if !strings.Contains(read("proc/swaps"), "\n") { // The first line is a heading.
		return "", ""
	}
	for line := range strings.Lines(read("proc", strconv.Itoa(pid), "cgroup")) {
		// The ID shows that the cgroup is this container's, whatever PID namespace the server is in.
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || !strings.Contains(fields[2], id) {
			continue
		}
		if fields[1] == "memory" {
			return filepath.Join(root, "sys/fs/cgroup/memory", fields[2], "memory.force_empty"), "0"
		}
		if used := read("sys/fs/cgroup", fields[2], "memory.current"); fields[1] == "" && used != "" {
			return filepath.Join(root, "sys/fs/cgroup", fields[2], "memory.reclaim"), used
		}
	}
	return "", ""
}
