//go:build linux

package nodes

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/bench/harness"
	"github.com/warren-rde/warren/bench/harness/report"
	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

var (
	daemonMemory = report.Cost("resident memory", "MB")
	daemonCPU    = report.Cost("CPU", "cores")
)

// meterDaemon returns a function that records what a daemon has used since.
func meterDaemon(t *harness.Trial, daemon *rig.Server, out report.Column) (record func()) {
	read := func() (harness.Usage, float64, time.Time) {
		return t.Usage(daemon.Process), must.Get(daemon.Metric("warren_node_pushed_total", "kind=activity"))(t), time.Now()
	}
	before, updatesBefore, began := read()
	return func() {
		after, updates, ended := read()
		seconds := ended.Sub(began).Seconds()
		out.Add(daemonMemory, after.Memory/1e6)
		out.Add(report.Cost("of that, anonymous", "MB"), after.Anonymous/1e6)
		out.Add(report.Cost("kernel memory of its BPF maps", "MB"), mapMemory(t, daemon.PID())/1e6)
		out.Add(daemonCPU, (after.CPU-before.CPU)/seconds)
		// etcd leaves out a report of steady traffic that another node has made too.
		out.Add(report.Rate("its own activity updates that were not left out as repeats", "per s"), (updates-updatesBefore)/seconds)
	}
}

// mapMemory returns the bytes that the kernel has for the BPF maps that a process holds open.
func mapMemory(t *harness.Trial, pid int) (sum float64) {
	seen := map[string]bool{}
	for _, file := range must.Get(filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid)))(t) {
		if id := harness.ProcField(file, "map_id"); id != "" && !seen[id] {
			seen[id] = true
			sum += must.Get(strconv.ParseFloat(harness.ProcField(file, "memlock"), 64))(t)
		}
	}
	if len(seen) == 0 {
		t.Fatalf("process %d has no BPF maps", pid)
	}
	return sum
}

// linkBytes returns what has crossed the link of a process's host, both ways and with all headers.
func linkBytes(t *harness.Trial, pid int) float64 {
	link, ok := must.Get(must.Get(procfs.NewProc(pid))(t).NetDev())(t)["eth0"]
	if !ok {
		t.Fatalf("the host of process %d has no eth0", pid)
	}
	return float64(link.RxBytes + link.TxBytes)
}

// plateauGrowth is the most that a database that has levelled off grows in the last third of the load.
const plateauGrowth = 1.05

// A sizeWatch follows the size of etcd's database, free pages included.
type sizeWatch struct {
	client *clientv3.Client
	// samples has one for each second.
	samples []*clientv3.StatusResponse
}

// run returns when ctx ends.
func (w *sizeWatch) run(ctx context.Context) error {
	for range ticks(ctx, time.Second) {
		status, err := w.client.Status(ctx, w.client.Endpoints()[0])
		if err == nil {
			w.samples = append(w.samples, status)
		} else if ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// plateau returns the last size in bytes, and whether it has stopped growing because history is being dropped.
func (w *sizeWatch) plateau(ctx context.Context, t *harness.Trial) (size float64, reached bool) {
	n := len(w.samples)
	if n == 0 {
		t.Fatal("etcd never told its size")
	}
	size = float64(w.samples[n-1].DbSize)
	_, err := w.client.Get(ctx, coordination.Prefix, clientv3.WithRev(w.samples[n/3].Header.Revision))
	if !errors.Is(err, rpctypes.ErrCompacted) {
		must.Do(t, err)
		return size, false
	}
	return size, size <= plateauGrowth*float64(w.samples[2*n/3].DbSize)
}
