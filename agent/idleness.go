package agent

import (
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/agent/internal/cpu"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// maxLull is the longest pause in use that is not reported as idleness.
	maxLull = 5 * time.Second
	// maxLoadWindow is the longest time over which processor use is averaged.
	maxLoadWindow = 10 * time.Second
)

func reviewInterval(ttl time.Duration) time.Duration {
	if ttl == 0 {
		return 2 * time.Second
	}
	return min(max(ttl/20, 10*time.Millisecond), 2*time.Second)
}

// idleness turns activity into reports. Each becomes a write to etcd, so steady
// use makes none, and use that comes and goes two in each idle time.
type idleness struct {
	activity *activity
	// optional pays for the reports that no decision needs.
	optional *rate.Limiter

	meter    *cpu.Meter
	measured time.Time
	above    bool // busyAbove, when last measured
	doubt    string
}

func newIdleness(activity *activity, hasCommand bool) *idleness {
	i := &idleness{activity: activity, optional: rate.NewLimiter(0, 2), meter: cpu.Visible()}
	if hasCommand {
		i.meter = cpu.Family()
	}
	return i
}

// loaded reports whether processor use keeps the workload awake, and notes it as use.
func (i *idleness) loaded(order tunnel.SleepOrder) bool {
	if order.BusyAbove == 0 {
		i.measured, i.above, i.doubt = time.Time{}, false, ""
		return false
	}
	window := maxLoadWindow
	if order.TTL() > 0 {
		window = min(window, order.TTL()/4)
	}
	if elapsed := time.Since(i.measured); elapsed >= window {
		used, err := i.meter.Used()
		i.measured, i.above, i.doubt = time.Now(), 1000*used.Seconds()/elapsed.Seconds() > float64(order.BusyAbove), ""
		if err != nil {
			i.above, i.doubt = true, fmt.Sprintf("busyAbove is set, but processor use cannot be measured: %v", err)
		}
	}
	if i.above {
		i.activity.touch(useOfCPU)
	}
	return i.above
}

// review returns what to report of a workload that is awake, after old.
func (i *idleness) review(old status, order tunnel.SleepOrder) status {
	ttl := order.TTL()
	i.loaded(order)
	use := i.activity.survey()
	old.doubt = i.doubt
	if ttl == 0 {
		return status{epoch: old.epoch, state: tunnel.Busy, note: old.note, doubt: old.doubt}
	}
	i.optional.SetLimit(rate.Every(ttl))

	busy := status{epoch: old.epoch, state: tunnel.Busy, note: use.lastUse, doubt: old.doubt}
	idle := status{epoch: old.epoch, state: tunnel.Idle, idleSince: use.idleSince, doubt: old.doubt}
	switch idleFor := time.Since(use.idleSince); {
	case idleFor >= ttl && (!use.undecided || old.state == tunnel.Due):
		idle.state = tunnel.Due
		return idle
	case old.state != tunnel.Busy && use.idleSince.Equal(old.idleSince):
		return idle
	case old.state != tunnel.Busy:
		return busy
	case idleFor >= min(ttl/4, maxLull) && i.optional.Allow():
		return idle
	// The last token is kept for telling that use has ended.
	case busy.note != old.note && i.optional.Tokens() >= 2 && i.optional.Allow():
		return busy
	}
	return old
}
