package agent

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/warren-rde/warren/agent/internal/command"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	// stopGrace is how long a command has between SIGTERM and SIGKILL.
	stopGrace = 30 * time.Second
	// closePatience lets a connection that the gateway has seen end finish here too.
	closePatience = 250 * time.Millisecond
)

// neverSlept is what a gateway means by sending no order.
var neverSlept = tunnel.SleepOrder{Step: tunnel.StepWake}

// dismissal is no gateway's order.
var dismissal = tunnel.SleepOrder{Step: "dismiss"}

// A sleeper takes the agent's part in sleep and wake. The agent sees every
// connection, through whichever gateway and link, so it is the one that times
// idleness and agrees to sleep. It also runs the command, if there is one.
type sleeper struct {
	log      *slog.Logger
	services *services
	activity *activity
	argv     []string
	env      []string
	orders   chan tunnel.SleepOrder // holds only the newest

	// These belong to run.
	order   tunnel.SleepOrder
	idle    *idleness
	process *command.Process // nil while no command runs
	served  bool             // as in tunnel.Standing

	mu      sync.Mutex
	status  status
	changed chan struct{} // closed when status is replaced
}

// A status is a report without what depends on the moment of sending.
type status struct {
	epoch       uint64
	state       tunnel.SleepState
	note, doubt string
	idleSince   time.Time
}

func newSleeper(log *slog.Logger, services *services, activity *activity, argv []string) *sleeper {
	return &sleeper{
		log: log, services: services, activity: activity, argv: argv, idle: newIdleness(activity, len(argv) > 0),
		order: neverSlept, orders: make(chan tunnel.SleepOrder, 1), changed: make(chan struct{}),
		status: status{state: tunnel.Idle, idleSince: time.Now()},
	}
}

// take passes on a gateway's order. It does not block.
func (s *sleeper) take(order tunnel.SleepOrder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.orders:
	default:
	}
	s.orders <- order
}

// dismiss stops the command, because the agent has no RDEAgent. The next order starts it again.
// It does not block.
func (s *sleeper) dismiss() { s.take(dismissal) }

// report returns what to tell gateways, and a channel that is closed when that has
// changed other than through the services.
func (s *sleeper) report() (*tunnel.SleepReport, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	report := &tunnel.SleepReport{Epoch: s.status.epoch, State: s.status.state, Note: s.status.note, Doubt: s.status.doubt, Command: len(s.argv) > 0}
	if report.State == tunnel.Idle || report.State == tunnel.Due {
		report.IdleMillis = time.Since(s.status.idleSince).Milliseconds()
	}
	report.Starting, report.Started = s.services.starting()
	return report, s.changed
}

// set is called only by run, which may therefore read status without the lock.
func (s *sleeper) set(next status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if next != s.status {
		s.status = next
		close(s.changed)
		s.changed = make(chan struct{})
	}
}

func (s *sleeper) running() bool {
	return s.status.state != tunnel.Dormant && s.status.state != tunnel.Exited
}

// stoppable reports whether there is anything for sleep to stop.
func (s *sleeper) stoppable() bool { return s.order.Pod || len(s.argv) > 0 }

// run returns when ctx has ended and the command with it.
func (s *sleeper) run(ctx context.Context) {
	defer s.stopCommand()
	s.start(0)
	for {
		var tick <-chan time.Time
		var ended <-chan struct{}
		if s.running() && s.stoppable() && s.order != neverSlept {
			s.set(s.idle.review(s.status, s.order))
			tick = time.After(reviewInterval(s.order.TTL()))
		}
		if s.process != nil {
			ended = s.process.Done()
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case order := <-s.orders:
			if order == dismissal {
				s.retire()
			} else {
				s.obey(order)
			}
		case <-ended:
			s.log.Warn("the command has ended; the next connection starts it again", "outcome", s.process.Outcome())
			if s.status.state != tunnel.Dormant {
				s.set(status{epoch: s.status.epoch, state: tunnel.Exited, note: s.process.Outcome()})
			}
			s.process = nil
			s.services.stop()
		}
	}
}

// retire forgets the epoch too, as another RDEAgent counts its own.
func (s *sleeper) retire() {
	if len(s.argv) > 0 {
		s.activity.seal(true)
		s.set(status{state: tunnel.Dormant})
		s.stopCommand()
	}
}

func (s *sleeper) obey(order tunnel.SleepOrder) {
	// New rules apply from now: under the old ones, nobody measured what they ask about.
	old := s.order
	if s.order = order; old.IdleMillis != order.IdleMillis || old.QuietBelow != order.QuietBelow || old.BusyAbove != order.BusyAbove {
		s.restartTimer()
	}
	s.activity.setQuiet(order.QuietBelow, order.TTL())
	if s.stoppable() {
		s.services.awaitFor(time.Duration(order.StartMillis) * time.Millisecond)
	}
	switch order.StepFor(tunnel.Standing{Epoch: s.status.epoch, Dormant: s.status.state == tunnel.Dormant, Served: s.served}) {
	case tunnel.StepAsk:
		s.answer(order)
	case tunnel.StepSleep:
		s.activity.seal(true)
		s.set(status{epoch: order.Epoch, state: tunnel.Dormant})
		s.stopCommand()
	case tunnel.StepWake:
		s.start(order.Epoch)
	}
	s.served = s.served || order.Step == tunnel.StepWake
}

func (s *sleeper) restartTimer() {
	if s.status.state == tunnel.Busy {
		s.activity.touch(s.status.note)
	} else if s.running() {
		s.activity.touch("")
		s.set(status{epoch: s.status.epoch, state: tunnel.Idle, idleSince: s.activity.survey().idleSince})
	}
}

// answer agrees to sleep, or says why not.
func (s *sleeper) answer(order tunnel.SleepOrder) {
	switch objection := s.sealUnlessUsed(order); {
	case objection == "":
		s.set(status{epoch: order.Epoch, state: tunnel.Dormant})
	case !s.running():
		s.start(order.Epoch)
	default:
		s.activity.touch(objection)
		s.set(status{epoch: order.Epoch, state: tunnel.Busy, note: objection})
	}
}

// sealUnlessUsed returns what speaks against sleep, or "" having sealed activity.
func (s *sleeper) sealUnlessUsed(order tunnel.SleepOrder) (objection string) {
	switch {
	case !s.stoppable():
		return "it has no command to stop"
	case s.idle.loaded(order):
		return useOfCPU
	case order.InUse:
		return useOfConnections
	}
	idleFor := order.TTL()
	if order.Now {
		idleFor = 0
	}
	use, sealed := s.activity.sealIf(idleFor)
	if !sealed && (order.Now || use.undecided) {
		time.Sleep(closePatience)
		use, sealed = s.activity.sealIf(idleFor)
	}
	switch {
	case sealed:
		return ""
	case use.undecided && !use.inUse:
		return useOfConnections
	}
	return cmp.Or(use.lastUse, "a recent start")
}

// start begins an epoch awake, with the whole idle time ahead.
func (s *sleeper) start(epoch uint64) {
	s.activity.seal(false) // The command may take a hold at once.
	if len(s.argv) > 0 && s.process == nil {
		var err error
		if s.process, err = command.Start(s.argv, s.env); err != nil {
			s.log.Error("cannot start the command", "reason", err)
			s.set(status{epoch: epoch, state: tunnel.Exited, note: "it could not be started"})
			return
		}
		s.log.Info("started the command", "pid", s.process.PID())
		s.services.restart()
	}
	s.activity.touch("")
	s.set(status{epoch: epoch, state: tunnel.Idle, idleSince: s.activity.survey().idleSince})
}

func (s *sleeper) stopCommand() {
	if s.process != nil {
		s.log.Info("stopping the command")
		s.services.stop()
		s.process.Stop(stopGrace)
		s.process = nil
		s.services.checkSoon()
	}
}
