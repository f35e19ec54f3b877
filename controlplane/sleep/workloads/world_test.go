package workloads

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/tunnel"
)

// A world is one target with a leader, gateways, an agent and an actuator. Decide
// and the agent's StepFor are the real ones. Each of the parties takes a step at a
// time, in any order.
//
// It assumes that a pod starts only once its predecessor is gone, and that messages
// which were on their way by then have arrived or are lost. That includes an order to start
// which a later sleep has overtaken: such a pod could serve a client and then be ended.
type world struct {
	*rand.Rand
	rules
	// pod says that the actuator runs the agent, and freeze is the workload's sleepMode.
	pod, freeze bool
	log         []func() string
	err         error

	state               State
	suspended, sleepNow bool
	announcedFor        int

	gateways [2]gateway
	agent    *agent // nil while there is no pod

	// runtimeOrder is the leader's latest for the actuator.
	runtimeOrder order
	actuator     wire[order]
	observation  wire[Observation]

	starts int
}

type order struct {
	Order
	suspended bool
}

// rules are the decisions under test.
type rules struct {
	decide  func(Target) State
	stepFor func(tunnel.SleepOrder, tunnel.SleepProgress) tunnel.SleepStep
	order   func(State, ...Report) Order
}

// A wire carries a party's latest word. What is sent replaces what has not arrived.
type wire[T any] struct {
	flying  *T
	arrived T
}

func (w *wire[T]) send(v T) { w.flying = &v }

func (w *wire[T]) deliver() bool {
	if w.flying == nil {
		return false
	}
	w.arrived, w.flying = *w.flying, nil
	return true
}

// move delivers what is on its way, or else sends v.
func (w *wire[T]) move(v T) (delivered bool) {
	delivered = w.deliver()
	if !delivered {
		w.send(v)
	}
	return delivered
}

type gateway struct {
	policy  wire[State]
	session wire[*session] // from the agent, if that is connected here
	stored  wire[account]  // to the leader
	waiting int
	wake    *uint64
}

type session struct {
	Report
	listening bool
}

type account struct {
	session *session
	wake    *uint64
}

type agent struct {
	tunnel.SleepProgress
	activity Activity
	gateway  *gateway
	order    wire[tunnel.SleepOrder]

	running bool
	// warmup counts the steps until the service listens.
	warmup int
	// A connection is admitted, and then open. Holds are unknown to gateways.
	admitted, open, holds int
	// dying says that the pod is being ended, and agreed that it had turned Dormant.
	dying, agreed bool
	// excused says that a user's stop or a crash may cut its connections.
	excused bool

	// need is set from its agreement to a freeze, and ordered from the order to freeze.
	need            Need
	ordered, paused bool
	// expired says that it has asked for a stop during this freeze.
	expired bool
	// keepalive and keystroke say that these have arrived on a quiet connection, and are unanswered.
	keepalive, keystroke bool
}

func (a *agent) session() *session {
	return &session{Report{Epoch: a.Epoch, State: a.activity, Need: a.need}, a.running && a.warmup == 0}
}

func (a *agent) become(epoch uint64, activity Activity) {
	a.Epoch, a.activity, a.Dormant = epoch, activity, activity == Dormant
	a.need, a.ordered, a.expired = "", false, false
}

func (w *world) note(format string, args ...any) {
	w.log = append(w.log, func() string { return fmt.Sprintf(format, args...) })
}

func (w *world) fail(format string, args ...any) {
	if w.err == nil {
		w.err = fmt.Errorf(format, args...)
	}
}

func (w *world) anyGateway() *gateway { return &w.gateways[w.IntN(len(w.gateways))] }

// steps returns what goes on whether or not anything disturbs the world.
func (w *world) steps() []func() {
	steps := []func(){w.lead, w.actuate, func() { w.observation.deliver() }}
	for i := range w.gateways {
		g := &w.gateways[i]
		steps = append(steps,
			func() { w.configure(g) },
			func() { w.serve(g) },
			func() { g.stored.move(account{g.session.arrived, g.wake}) })
	}
	for _, step := range []func(*agent){w.instruct, w.work, func(a *agent) { a.gateway.session.move(a.session()) }} {
		steps = append(steps, func() {
			if w.agent != nil {
				step(w.agent)
			}
		})
	}
	return steps
}

// disturb does something that users or faults do.
func (w *world) disturb() {
	a, g := w.agent, w.anyGateway()
	switch n := w.IntN(26); {
	case n == 20:
		w.freeze = !w.freeze
	case n > 20 && a == nil:
	case n > 24:
		a.expired = a.ordered
	case n > 20:
		a.keepalive, a.keystroke = true, a.keystroke || n > 22
	case n < 6:
		g.waiting++
	case n < 9:
		w.sleepNow = true
	case n < 10 || n < 13 && w.suspended:
		w.suspended = !w.suspended
	case n < 13: // A stream breaks. Its successor says everything again.
		g.policy.flying, g.stored.flying = nil, nil
	case a == nil:
	case n < 15 && a.running && !a.Dormant:
		a.holds, a.activity = a.holds+1, Active
	case n < 18:
		w.note("the agent reconnects")
		w.connect(a)
	case w.pod:
	case n < 19 && a.running && !a.Dormant:
		w.note("the command crashes")
		a.running, a.activity, a.open, a.holds, a.excused = false, Exited, 0, 0, true
	default:
		w.note("the agent restarts")
		w.launch()
	}
}

// connect gives the agent a new link. Open connections stay on the old one.
func (w *world) connect(a *agent) {
	w.disconnect()
	w.agent, a.gateway, a.order, a.admitted = a, w.anyGateway(), wire[tunnel.SleepOrder]{}, 0
	a.gateway.session.arrived = a.session()
}

func (w *world) disconnect() {
	if w.agent != nil {
		w.agent.gateway.session, w.agent = wire[*session]{}, nil
	}
}

func (w *world) launch() {
	a := new(agent)
	w.start(a)
	w.connect(a)
}

// start may take much longer than the target's idle time.
func (w *world) start(a *agent) {
	a.running, a.warmup = true, []int{0, 0, 3, 40}[w.IntN(4)]
	w.starts++
}

func (w *world) stop(a *agent, explicit bool) {
	if a.admitted+a.open+a.holds > 0 && !explicit && !a.excused {
		w.fail("stopped in use: %+v", *a)
	}
	// An agent that has just been restarted may get the stop that its predecessor's report has caused.
	if a.need != "" && !a.expired && !explicit && a.Served {
		w.fail("stopped when it had agreed only to a freeze: %+v", *a)
	}
	a.admitted, a.open, a.holds, a.paused = 0, 0, 0, false
}

func (w *world) lead() {
	t := Target{
		State: w.state, Managed: w.pod, Observation: w.observation.arrived, Generation: 1, SleepsWhenIdle: true, Freeze: w.freeze,
		Suspended: w.suspended, SleepRequested: w.sleepNow, Overdue: w.announcedFor > 60,
	}
	for _, g := range w.gateways {
		if s := g.stored.arrived.session; s != nil {
			t.Reports = append(t.Reports, s.Report)
		}
		wake := g.stored.arrived.wake
		t.WakeRequested = t.WakeRequested || wake != nil && *wake == w.state.Epoch
	}
	t.Stoppable = w.pod || len(t.Reports) > 0
	w.sleepNow = false
	w.announcedFor++
	if next := w.decide(t); next != w.state {
		w.note("%+v on %+v", next, t)
		w.state, w.announcedFor = next, 0
	}
	w.runtimeOrder = order{w.order(w.state, t.Reports...), w.state.Cause == Suspended}
	if w.suspended && w.state.Phase == sleep.Waking {
		w.fail("a stop was undone")
	}
}

func (w *world) actuate() {
	if !w.pod || !w.actuator.move(w.runtimeOrder) {
		return
	}
	switch a, order := w.agent, w.actuator.arrived; {
	case order.Freeze && a != nil && !a.dying:
		a.paused = !order.Thaw
		w.observation.send(Observation{order.Epoch, Frozen})
	case order.Asleep:
		if a != nil && !a.dying {
			w.note("the pod is told to end")
			w.stop(a, order.suspended)
			a.dying, a.agreed = true, !order.suspended && !a.expired
		}
		w.observation.send(Observation{order.Epoch, Stopped})
	case a != nil:
		a.paused = false
	case !w.runtimeOrder.Asleep:
		w.note("a pod starts")
		for i := range w.gateways {
			g := &w.gateways[i]
			g.policy.deliver()
			g.stored.flying, g.stored.arrived.session = nil, nil
		}
		w.launch()
	}
}

func (w *world) configure(g *gateway) {
	if epoch := g.policy.arrived.Epoch; g.policy.move(w.state) && g.policy.arrived.Epoch != epoch {
		g.wake = nil
	}
}

// serve lets a client through, maybe by way of the other gateway, or asks for a wake.
func (w *world) serve(g *gateway) {
	state, a := g.policy.arrived, w.agent
	admits := func() bool {
		s, held := a.gateway.session.arrived, a.gateway.policy.arrived
		return (held.Phase == sleep.Awake || held.Phase != sleep.Asleep && s.Epoch == held.Epoch) && s.listening && s.State != Dormant
	}
	switch {
	case g.waiting == 0:
		if state.Phase == sleep.Awake || state.Phase == sleep.Waking {
			g.wake = nil
		}
	case state.Phase == sleep.Asleep && state.Cause == Suspended:
		g.waiting = 0 // Refused.
	case state.Phase != sleep.Asleep && a != nil && admits():
		g.waiting, a.admitted = 0, a.admitted+g.waiting
	default:
		g.wake = &state.Epoch
	}
}

// instruct carries the gateway's order to the agent, which acts on it.
func (w *world) instruct(a *agent) {
	state := a.gateway.policy.arrived
	order := tunnel.SleepOrder{Step: tunnel.StepWake, Epoch: state.Epoch, Slept: state.Slept, Pod: w.pod}
	switch state.Phase {
	case sleep.Announced:
		order.Step, order.Now, order.InUse = tunnel.StepAsk, state.Cause == Requested, a.admitted > 0
	case sleep.Asleep:
		order.Step, order.Now = tunnel.StepSleep, state.Cause == Suspended
	}
	order.Freeze = state.Freeze && order.Step != tunnel.StepWake
	if !a.order.move(order) {
		return
	}
	order = a.order.arrived
	step := w.stepFor(order, a.SleepProgress)
	a.Served = a.Served || order.Step == tunnel.StepWake
	if step == "" || step == tunnel.StepSleep && a.Dormant && a.Epoch == order.Epoch && (a.ordered || !order.Freeze && (w.pod || !a.running)) {
		return
	}
	w.note("the agent, at %+v, takes %+v", a.SleepProgress, order)
	switch idle := !order.InUse && a.open+a.holds == 0 && (order.Now || a.activity != Active); {
	case step == tunnel.StepAsk && idle:
		a.become(order.Epoch, Dormant)
		if order.Freeze {
			a.need = NeedsNothing
		}
	case step == tunnel.StepSleep && order.Freeze:
		if !a.running { // An older order has stopped the command, so the agent will ask for a stop.
			a.become(order.Epoch, Dormant)
			a.need = NeedsNothing
		}
		if a.need == "" || a.Epoch != order.Epoch || a.admitted+a.open+a.holds > 0 && !a.excused {
			w.fail("frozen in use, or without its agreement: %+v", *a)
		}
		a.ordered = true
	case step == tunnel.StepSleep:
		paused := a.paused
		w.stop(a, order.Now)
		a.become(order.Epoch, Dormant)
		a.paused = paused && w.pod
		a.running, a.excused = w.pod, a.excused || order.Now
	default:
		a.become(order.Epoch, Active)
		if !a.running {
			w.start(a)
		}
	}
}

// work lets time pass in the workload.
func (w *world) work(a *agent) {
	a.warmup = max(a.warmup-1, 0)
	w.tendFreeze(a)
	switch {
	case a.dying && w.IntN(30) == 0:
		w.note("the pod is gone")
		w.disconnect()
	case a.paused:
	case a.admitted > 0 && w.IntN(3) == 0:
		if a.agreed || !a.running && !a.excused {
			w.fail("served by a workload that has gone to sleep: %+v", *a)
		}
		a.admitted--
		if a.running {
			a.open++
		}
		if a.activity == Due {
			a.activity = Active
		}
	case a.open+a.holds > 0:
		a.open, a.holds = max(a.open-w.IntN(2), 0), max(a.holds-w.IntN(4)/3, 0)
	case a.activity == Active && w.IntN(3) == 0:
		a.activity, a.excused = Due, a.excused && a.admitted > 0
	}
}

// tendFreeze answers quiet connections, and has the agent of a frozen workload say what that takes.
func (w *world) tendFreeze(a *agent) {
	if !a.paused && w.IntN(3) == 0 {
		if a.keystroke && a.need != "" {
			a.need = NeedsWake
		}
		a.keepalive, a.keystroke = false, false
	}
	switch {
	case a.need == "" || a.need == NeedsWake:
	case a.ordered && (a.expired || !a.running):
		a.need, a.expired = NeedsStop, true
	case a.keepalive:
		a.need = NeedsThaw
	default:
		a.need = NeedsNothing
	}
	if !w.pod {
		a.paused = a.ordered && !a.keepalive && a.need != NeedsWake
	}
}

func (w *world) waiting() bool {
	return slices.ContainsFunc(w.gateways[:], func(g gateway) bool { return g.waiting > 0 })
}

func (w *world) settled() bool {
	if a := w.agent; w.state.Frozen() {
		return a != nil && a.paused && a.ordered && a.need == NeedsNothing && !a.keepalive
	}
	return w.state.Phase == sleep.Asleep && (w.agent == nil || !w.agent.running)
}
