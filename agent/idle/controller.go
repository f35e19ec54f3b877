// Package idle is the agent's part in sleep and wake. The agent sees every connection,
// through whichever gateway it comes, so it is the one that times idleness and agrees
// to sleep.
//
// Activity records use by connections, by holds (package hold) and of the processor
// (package cpu). The Controller reports that to gateways, and acts on their orders.
package idle

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/warren-rde/warren/agent/idle/cpu"
	"github.com/warren-rde/warren/agent/ports"
	"github.com/warren-rde/warren/agent/supervise"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// stopGrace is how long a command has between SIGTERM and SIGKILL.
	stopGrace = 30 * time.Second
	// closeGrace lets a connection that has ended at the gateway finish here too.
	closeGrace = 250 * time.Millisecond
)

var (
	// stayAwake is what a gateway means by sending no order.
	stayAwake = tunnel.SleepOrder{Step: tunnel.StepWake}
	// detach is the order by which Detach reaches Run. No gateway sends it.
	detach = tunnel.SleepOrder{Step: "detach"}
)

// A Controller follows gateways' orders to sleep and wake. If the agent has a
// command, the Controller runs it while the workload is awake.
type Controller struct {
	log      *slog.Logger
	ports    *ports.Table
	activity *Activity
	argv     []string
	orders   chan tunnel.SleepOrder // holds only the newest

	// These belong to Run.
	env      []string
	order    tunnel.SleepOrder
	reporter reporter
	process  *supervise.Process // nil while no command runs
	served   bool               // as in tunnel.SleepProgress

	// Only Run writes status, so it may read that without the lock.
	mu      sync.Mutex
	status  status
	changed chan struct{} // closed when status is replaced
}

// A status is the part of a report that does not depend on when it is sent.
type status struct {
	epoch       uint64
	state       tunnel.SleepState
	note, doubt string
	idleSince   time.Time
}

// NewController returns the controller of a workload whose command is argv, which may be empty.
func NewController(log *slog.Logger, ports *ports.Table, activity *Activity, argv []string) *Controller {
	return &Controller{
		log: log, ports: ports, activity: activity, argv: argv,
		orders:   make(chan tunnel.SleepOrder, 1),
		order:    stayAwake,
		reporter: reporter{activity: activity, optional: rate.NewLimiter(0, 2), cpu: cpu.Meter{DescendantsOnly: len(argv) > 0}},
		status:   status{state: tunnel.Idle, idleSince: time.Now()},
		changed:  make(chan struct{}),
	}
}

// Submit passes a gateway's order, which may be nil, to Run. It does not block.
func (c *Controller) Submit(order *tunnel.SleepOrder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.orders:
	default:
	}
	c.orders <- *cmp.Or(order, &stayAwake)
}

// Detach stops the command because the agent has no RDEAgent. The next order starts
// the command again. Detach does not block.
func (c *Controller) Detach() { c.Submit(&detach) }

// Report returns what to tell gateways, and a channel that is closed when that
// changes. The services' startup is an exception: ports.Table.Readiness signals that.
func (c *Controller) Report() (*tunnel.SleepReport, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	report := &tunnel.SleepReport{Epoch: c.status.epoch, State: c.status.state, Note: c.status.note, Doubt: c.status.doubt, Command: c.hasCommand()}
	if report.State == tunnel.Idle || report.State == tunnel.Due {
		report.IdleMillis = time.Since(c.status.idleSince).Milliseconds()
	}
	report.Starting, report.Started = c.ports.Starting()
	return report, c.changed
}

// Run starts the command, with env added to its environment, and follows orders. It
// returns when ctx has ended and the command has stopped.
func (c *Controller) Run(ctx context.Context, env []string) {
	c.env = env
	defer c.stopCommand()
	c.wake(0)
	for {
		var tick <-chan time.Time
		var exited <-chan struct{}
		if c.awake() && c.canSleep() && c.order != stayAwake {
			c.setStatus(c.reporter.nextStatus(c.status, c.order))
			tick = time.After(sampleInterval(c.order.TTL()))
		}
		if c.process != nil {
			exited = c.process.Done()
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case order := <-c.orders:
			if order != detach {
				c.apply(order)
			} else if c.hasCommand() {
				c.sleep(0) // The next RDEAgent counts its own epochs.
			}
		case <-exited:
			c.log.Warn("the command has ended; the next connection starts it again", "outcome", c.process.Outcome())
			if c.status.state != tunnel.Dormant {
				c.setStatus(status{epoch: c.status.epoch, state: tunnel.Exited, note: c.process.Outcome()})
			}
			c.process = nil
			c.ports.CommandStopped()
		}
	}
}

func (c *Controller) setStatus(next status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if next != c.status {
		c.status = next
		close(c.changed)
		c.changed = make(chan struct{})
	}
}

func (c *Controller) hasCommand() bool { return len(c.argv) > 0 }

func (c *Controller) awake() bool {
	return c.status.state != tunnel.Dormant && c.status.state != tunnel.Exited
}

// canSleep reports whether there is anything for sleep to stop.
func (c *Controller) canSleep() bool { return c.order.Pod || c.hasCommand() }

func (c *Controller) apply(order tunnel.SleepOrder) {
	old := c.order
	c.order = order
	// New rules restart the idle time, because nobody has measured what they ask about.
	if old.IdleMillis != order.IdleMillis || old.QuietBelow != order.QuietBelow || old.BusyAbove != order.BusyAbove {
		if c.status.state == tunnel.Busy {
			c.activity.touch(c.status.note)
		} else if c.awake() {
			c.restartIdleTime(c.status.epoch)
		}
	}
	c.activity.setQuietBelow(order.QuietBelow, order.TTL())
	if c.canSleep() {
		c.ports.SetStartTimeout(time.Duration(order.StartMillis) * time.Millisecond)
	}
	switch order.StepFor(tunnel.SleepProgress{Epoch: c.status.epoch, Dormant: c.status.state == tunnel.Dormant, Served: c.served}) {
	case tunnel.StepAsk:
		c.answerSleepRequest(order)
	case tunnel.StepSleep:
		c.sleep(order.Epoch)
	case tunnel.StepWake:
		c.wake(order.Epoch)
	}
	c.served = c.served || order.Step == tunnel.StepWake
}

// answerSleepRequest agrees to sleep, or reports why not.
func (c *Controller) answerSleepRequest(order tunnel.SleepOrder) {
	switch busyReason := c.prepareToSleep(order); {
	case busyReason == "":
		c.setStatus(status{epoch: order.Epoch, state: tunnel.Dormant})
	case !c.awake():
		c.wake(order.Epoch)
	default:
		c.activity.touch(busyReason)
		c.setStatus(status{epoch: order.Epoch, state: tunnel.Busy, note: busyReason})
	}
}

// prepareToSleep returns why the workload must stay awake. If there is no reason,
// it refuses holds from now on and returns "".
func (c *Controller) prepareToSleep(order tunnel.SleepOrder) (busyReason string) {
	switch {
	case !c.canSleep():
		return "it has no command to stop"
	case c.reporter.checkCPU(order):
		return reasonCPU
	case order.InUse:
		return reasonConnections
	}
	idleFor := order.TTL()
	if order.Now {
		idleFor = 0
	}
	use, idle := c.activity.refuseHoldsIfIdle(idleFor)
	if !idle && (order.Now || use.undecided) {
		time.Sleep(closeGrace)
		use, idle = c.activity.refuseHoldsIfIdle(idleFor)
	}
	switch {
	case idle:
		return ""
	case use.undecided && !use.inUse:
		return reasonConnections
	}
	return cmp.Or(use.lastReason, "a recent start")
}

func (c *Controller) sleep(epoch uint64) {
	c.activity.setRefuseHolds(true)
	c.setStatus(status{epoch: epoch, state: tunnel.Dormant})
	c.stopCommand()
}

// wake starts the command if it is stopped, and begins an epoch with the whole idle time ahead.
func (c *Controller) wake(epoch uint64) {
	c.activity.setRefuseHolds(false) // The command may take a hold at once.
	if c.hasCommand() && c.process == nil {
		var err error
		if c.process, err = supervise.Start(c.argv, c.env); err != nil {
			c.log.Error("cannot start the command", "reason", err)
			c.setStatus(status{epoch: epoch, state: tunnel.Exited, note: "it could not be started"})
			return
		}
		c.log.Info("started the command", "pid", c.process.PID())
		c.ports.CommandStarted()
	}
	c.restartIdleTime(epoch)
}

func (c *Controller) restartIdleTime(epoch uint64) {
	c.activity.touch("")
	c.setStatus(status{epoch: epoch, state: tunnel.Idle, idleSince: c.activity.snapshot().idleSince})
}

func (c *Controller) stopCommand() {
	if c.process != nil {
		c.log.Info("stopping the command")
		c.ports.CommandStopped()
		c.process.Stop(stopGrace)
		c.process = nil
		c.ports.Recheck()
	}
}
