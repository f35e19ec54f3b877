package idle

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/agent/idle/cpu"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// maxPause is the longest pause in use that is not reported as idleness.
	maxPause = 5 * time.Second
	// maxCPUWindow is the longest time over which processor use is averaged.
	maxCPUWindow = 10 * time.Second
)

func sampleInterval(ttl time.Duration) time.Duration {
	if ttl == 0 {
		return 2 * time.Second
	}
	return min(max(ttl/20, 10*time.Millisecond), 2*time.Second)
}

// A reporter decides what to report of a workload that is awake. Each report becomes a write
// to etcd, so steady use causes none, and use that comes and goes causes two in each idle time.
type reporter struct {
	activity *Activity
	// optional limits the reports that no decision depends on.
	optional *rate.Limiter

	cpu          cpu.Meter
	containerCPU func() (time.Duration, error) // may be nil
	cpuMeasured  time.Time
	cpuBusy      bool   // whether the last measurement was over busyAbove, or failed
	doubt        string // why it failed
}

// SetContainerCPU sets what measures a workload whose processes the agent cannot see. It works as
// cpu.Meter.Used does, or returns errors.ErrUnsupported. Call it before Run.
func (c *Controller) SetContainerCPU(used func() (time.Duration, error)) {
	c.reporter.containerCPU = used
}

func (r *reporter) usedCPU() (time.Duration, error) {
	used, err := r.cpu.Used()
	if errors.Is(err, cpu.ErrAlone) && r.containerCPU != nil {
		if used, err := r.containerCPU(); !errors.Is(err, errors.ErrUnsupported) {
			return used, err
		}
	}
	return used, err
}

// checkCPU reports whether processor use keeps the workload awake, and if so records it as use.
func (r *reporter) checkCPU(order tunnel.SleepOrder) bool {
	if order.BusyAbove == 0 {
		r.cpuMeasured, r.cpuBusy, r.doubt = time.Time{}, false, ""
		return false
	}
	window := maxCPUWindow
	if order.TTL() > 0 {
		window = min(window, order.TTL()/4)
	}
	if elapsed := time.Since(r.cpuMeasured); elapsed >= window || r.doubt != "" {
		used, err := r.usedCPU()
		millicores := 1000 * used.Seconds() / elapsed.Seconds()
		r.cpuMeasured, r.cpuBusy, r.doubt = time.Now(), millicores > float64(order.BusyAbove), ""
		if err != nil {
			r.cpuBusy, r.doubt = true, fmt.Sprintf("busyAbove is set, but processor use cannot be measured: %v", err)
		}
	}
	if r.cpuBusy {
		r.activity.touch(reasonCPU)
	}
	return r.cpuBusy
}

// nextStatus returns the status that follows old.
func (r *reporter) nextStatus(old status, order tunnel.SleepOrder) status {
	ttl := order.TTL()
	r.checkCPU(order)
	use := r.activity.snapshot()
	old.doubt = r.doubt
	if ttl == 0 {
		return status{epoch: old.epoch, state: tunnel.Busy, note: old.note, doubt: old.doubt}
	}
	r.optional.SetLimit(rate.Every(ttl))

	busy := status{epoch: old.epoch, state: tunnel.Busy, note: use.lastReason, doubt: old.doubt}
	idle := status{epoch: old.epoch, state: tunnel.Idle, idleSince: use.idleSince, doubt: old.doubt}
	switch idleFor := time.Since(use.idleSince); {
	case idleFor >= ttl && (!use.undecided || old.state == tunnel.Due):
		idle.state = tunnel.Due
		return idle
	case old.state != tunnel.Busy && use.idleSince.Equal(old.idleSince):
		return idle
	case old.state != tunnel.Busy:
		return busy
	case idleFor >= min(ttl/4, maxPause) && r.optional.Allow():
		return idle
	// The limiter's last token is kept for reporting that use has ended.
	case busy.note != old.note && r.optional.Tokens() >= 2 && r.optional.Allow():
		return busy
	}
	return old
}
