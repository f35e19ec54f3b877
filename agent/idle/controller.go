// Package idle is the agent's part in sleep and wake. The agent sees every connection,
// through whichever gateway it comes, so it is the one that times idleness and agrees
// to sleep.
//
// Activity records use by connections, by holds (package hold) and of the processor
// (package cpu). The Controller reports that to gateways, and acts on their orders. It
// warns open terminals before a stop (package tty), and serves open connections during a freeze.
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
	env       []string
	order     tunnel.SleepOrder
	reporter  reporter
	process   *supervise.Process // nil while no command runs
	served    bool               // as in tunnel.SleepProgress
	terminals terminals
	freeze    *freeze           // nil unless the agent is dormant for a freeze
	paused    *supervise.Paused // nil unless the command is paused
	offers    sync.WaitGroup    // of memory to swap
	// stopped is when sleep last stopped the command.
	stopped time.Time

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
	idleSince   time.Time // or when the freeze began
	freeze      tunnel.FreezeState
	running     string
}

// NewController returns the controller of a workload whose command is argv, which may be empty.
func NewController(log *slog.Logger, ports *ports.Table, activity *Activity, argv []string) *Controller {
	return &Controller{
		log: log, ports: ports, activity: activity, argv: argv,
		orders:    make(chan tunnel.SleepOrder, 1),
		order:     stayAwake,
		terminals: terminals{activity: activity},
		reporter:  reporter{activity: activity, optional: rate.NewLimiter(0, 2), cpu: cpu.Meter{DescendantsOnly: len(argv) > 0}},
		status:    status{state: tunnel.Idle, idleSince: time.Now()},
		changed:   make(chan struct{}),
	}
}

// SetNotice sets the way to the terminals that Warren itself serves. Call it before Run.
func (c *Controller) SetNotice(notice NoticeFunc) { c.terminals.notice = notice }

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
	report.CanFreeze, report.Freeze, report.Running = supervise.CanPause, c.status.freeze, c.status.running
	if report.State == tunnel.Idle || report.State == tunnel.Due || report.Freeze != "" {
		report.IdleMillis = time.Since(c.status.idleSince).Milliseconds()
	}
	report.Starting, report.Started = c.ports.Starting()
	return report, c.changed
}

// Run starts the command, with env added to its environment, and follows orders. It
// returns when ctx has ended and the command has stopped.
func (c *Controller) Run(ctx context.Context, env []string) {
	c.env = env
	defer c.offers.Wait()
	defer c.stopCommand()
	c.wake(0)
	for {
		var tick <-chan time.Time
		var exited <-chan struct{}
		switch {
		case c.freeze != nil:
			tick = time.After(c.tendFreeze())
		case c.awake() && c.canSleep() && c.order != stayAwake:
			tick = time.After(c.measureUse())
		// A connection to the agent's own SSH server outlasts a stop, and can start more processes.
		case c.status.running != "", c.status.state == tunnel.Dormant && c.hasCommand() && c.process == nil && c.activity.hasConnections():
			c.reportRunning()
			// Each change is a write to etcd, so the longer the sleep, the rarer the look.
			tick = time.After(min(max(time.Since(c.stopped)/2, time.Second), time.Minute))
		}
		if c.process != nil {
			exited = c.process.Done()
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case <-c.activity.input:
		case order := <-c.orders:
			if order != detach {
				c.apply(order)
			} else if c.hasCommand() {
				c.sleep(0) // The next RDEAgent counts its own epochs.
			}
		case <-exited:
			c.log.Warn("the command has ended; the next connection starts it again", "outcome", c.process.Outcome())
			if next := c.status; c.freeze != nil {
				next.note = c.process.Outcome()
				c.setStatus(next)
			} else if c.status.state != tunnel.Dormant {
				c.terminals.endWarning()
				c.setStatus(status{epoch: c.status.epoch, state: tunnel.Exited, note: c.process.Outcome()})
			}
			c.process = nil
			c.ports.CommandStopped()
		}
	}
}

// measureUse reports on a workload that is awake, and returns when to look again.
func (c *Controller) measureUse() time.Duration {
	c.terminals.poll()
	next, ttl := c.reporter.nextStatus(c.status, c.order), c.order.TTL()
	if !c.order.Warn {
		c.terminals.endWarning()
	} else if !c.terminals.countDown(c.activity.snapshot().idleSince, ttl) && next.state == tunnel.Due {
		next.state = tunnel.Idle
	}
	c.setStatus(next)
	if c.terminals.warning() {
		return watchInterval
	}
	return sampleInterval(ttl)
}

// reportRunning reports what is left of a command that sleep has stopped.
func (c *Controller) reportRunning() {
	next := c.status
	processes, _ := supervise.Descendants() // Only Linux can tell.
	next.running = describe(processes)
	c.setStatus(next)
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
	if old.IdleMillis != order.IdleMillis || old.QuietBelow != order.QuietBelow || old.BusyAbove != order.BusyAbove || order.Warn && !old.Warn {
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
		if order.Freeze {
			c.confirmFreeze(order.Epoch)
		} else {
			c.sleep(order.Epoch)
		}
	case tunnel.StepWake:
		c.wake(order.Epoch)
	}
	c.served = c.served || order.Step == tunnel.StepWake
}

// answerSleepRequest agrees to sleep, or reports why not.
func (c *Controller) answerSleepRequest(order tunnel.SleepOrder) {
	use, busyReason := c.prepareToSleep(order)
	if busyReason == "" && order.Now && !order.Freeze {
		busyReason = c.warnOfRequest(use.idleSince)
	}
	switch {
	case busyReason == "" && order.Freeze:
		c.beginFreeze(order.Epoch, use.idleSince)
	case busyReason == "":
		c.endFreeze()
		c.terminals.endWarning()
		c.setStatus(status{epoch: order.Epoch, state: tunnel.Dormant})
	case !c.awake():
		c.wake(order.Epoch)
	default:
		c.activity.setRefuseHolds(false)
		c.activity.touch(busyReason)
		c.setStatus(status{epoch: order.Epoch, state: tunnel.Busy, note: busyReason})
	}
}

// prepareToSleep returns why the workload must stay awake. If there is no reason,
// it refuses holds from now on and returns "".
func (c *Controller) prepareToSleep(order tunnel.SleepOrder) (use snapshot, busyReason string) {
	switch {
	case !c.canSleep():
		return use, "it has no command to stop"
	case c.reporter.checkCPU(order):
		return use, reasonCPU
	case order.InUse:
		return use, reasonConnections
	}
	c.terminals.poll()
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
		return use, ""
	case use.undecided && !use.inUse:
		return use, reasonConnections
	}
	return use, cmp.Or(use.lastReason, "a recent start")
}

// warnOfRequest gives open terminals a moment to call off a stop that a user has asked for.
func (c *Controller) warnOfRequest(lastUsed time.Time) (busyReason string) {
	c.terminals.endWarning()
	defer c.terminals.endWarning()
	c.terminals.warn(requestWarningTime)
	for c.terminals.warning() && time.Since(c.terminals.warnedAt) < requestWarningTime {
		time.Sleep(watchInterval)
		c.terminals.poll()
		if use := c.activity.snapshot(); !use.idleSince.Equal(lastUsed) {
			return use.lastReason
		}
	}
	return ""
}

// confirmFreeze has tendFreeze pause the command.
func (c *Controller) confirmFreeze(epoch uint64) {
	if c.freeze == nil || c.status.epoch != epoch {
		c.activity.setRefuseHolds(true)
		c.beginFreeze(epoch, c.activity.snapshot().idleSince)
	}
	c.freeze.ordered = true
}

func (c *Controller) sleep(epoch uint64) {
	c.activity.setRefuseHolds(true)
	c.setStatus(status{epoch: epoch, state: tunnel.Dormant, running: c.status.running})
	c.stopCommand()
	if c.hasCommand() {
		c.stopped = time.Now()
		c.reportRunning()
	}
}

// wake starts the command if it is stopped, and begins an epoch with the whole idle time ahead.
func (c *Controller) wake(epoch uint64) {
	c.activity.setRefuseHolds(false) // The command may take a hold at once.
	if c.paused != nil {
		c.log.Info("thawing the command")
	}
	c.endFreeze()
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
	c.endFreeze()
	c.terminals.endWarning()
	if c.process != nil {
		c.log.Info("stopping the command")
		c.ports.CommandStopped()
		c.process.Stop(stopGrace)
		c.process = nil
		c.ports.Recheck()
	}
}
