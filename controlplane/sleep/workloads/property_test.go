package workloads

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/tunnel"
)

var seeds = flag.Uint64("seeds", 1000, "how many worlds to simulate")

var realRules = rules{Decide, tunnel.SleepOrder.StepFor, State.Order}

// simulate disturbs a world, checking safety at each step, and then leaves it in
// peace, in which it must serve those who wait and come to rest.
func simulate(seed uint64, r rules) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), rules: r, pod: seed%2 == 0, freeze: seed%4 < 2} //nolint:gosec // Seeded on purpose.
	w.launch()
	steps := w.steps()

	// In each stretch some parties stall, so that others get far ahead of them.
	for range 1 + w.IntN(12) {
		able := slices.DeleteFunc(slices.Clone(steps), func(func()) bool { return w.IntN(6) == 0 })
		for quiet, n := 5+w.IntN(100), w.IntN(600); n > 0 && w.err == nil; n-- {
			if len(able) == 0 || w.IntN(quiet) == 0 {
				w.disturb()
			} else {
				able[w.IntN(len(able))]()
			}
		}
	}

	w.note("peace")
	w.suspended = false
	slow := w.IntN(len(steps))
	run := func(rounds int, done func() bool) bool {
		for ; rounds > 0 && w.err == nil && !done(); rounds-- {
			for _, i := range w.Perm(len(steps)) {
				if i != slow || w.IntN(4) == 0 {
					steps[i]()
				}
			}
		}
		return done()
	}
	never := func() bool { return false }
	run(150, never) // Until nobody takes it for suspended.
	w.anyGateway().waiting++
	starts := w.starts
	if !run(2000, func() bool { return !w.waiting() }) {
		w.fail("a client is never served")
	}
	// A sleep that was under way may end one run.
	if w.starts > starts+2 {
		w.fail("%d starts for one client", w.starts-starts)
	}
	rest := func() {
		for quiet, rounds := 0, 0; quiet < 50 && w.err == nil; rounds++ {
			before := w.state
			run(1, never)
			if w.settled() && w.state == before {
				quiet++
				continue
			}
			quiet = 0
			if rounds > 4000 {
				w.fail("an idle target does not come to rest")
			}
		}
	}
	if rest(); !w.state.Frozen() || w.err != nil {
		return w
	}

	a, frozen, starts := w.agent, w.state, w.starts
	a.keepalive = true
	if rest(); w.state != frozen {
		w.fail("a keepalive ended a freeze")
	}
	a.keepalive, a.keystroke = true, true
	if !run(2000, func() bool { return !a.Dormant && !a.paused }) || w.agent != a || w.starts != starts {
		w.fail("a keystroke does not wake the same processes")
	}
	if rest(); w.state.Frozen() && w.err == nil {
		a.expired = true
		if rest(); w.state.Frozen() {
			w.fail("a freeze outlasts stopAfter")
		}
	}
	return w
}

func TestSafeAndLive(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		if w := simulate(seed, realRules); w.err != nil {
			for _, line := range w.log[max(len(w.log)-30, 0):] {
				t.Log(line())
			}
			t.Fatalf("seed %d: %v", seed, w.err)
		}
	}
}

// In this world, gateways that lag give a new pod its predecessor's order to sleep. Few worlds do.
func TestPodThatTakesAnOldOrderIsReplaced(t *testing.T) {
	const seed = 20362
	if err := simulate(seed, realRules).err; err != nil {
		t.Error(err)
	}
	patient := realRules
	patient.decide = func(t Target) State {
		t.Overdue = t.Overdue && t.State.Phase == sleep.Announced
		return Decide(t)
	}
	if simulate(seed, patient).err == nil {
		t.Error("the simulation has changed, and this test needs another seed")
	}
}

// TestEveryRuleIsNeeded checks the simulation, by hiding from a decision what one
// of its rules depends on.
func TestEveryRuleIsNeeded(t *testing.T) {
	t.Parallel()
	leader := func(distort func(*Target)) rules {
		return rules{func(t Target) State { distort(&t); return Decide(t) }, realRules.stepFor, State.Order}
	}
	eachReport := func(distort func(State, *Report)) rules {
		return leader(func(t *Target) {
			for i := range t.Reports {
				distort(t.State, &t.Reports[i])
			}
		})
	}
	mistaking := func(need, other Need) rules {
		return eachReport(func(_ State, r *Report) {
			if r.Need == need {
				r.Need = other
			}
		})
	}
	agent := func(distort func(*tunnel.SleepOrder, *tunnel.SleepProgress)) rules {
		return rules{Decide, func(o tunnel.SleepOrder, a tunnel.SleepProgress) tunnel.SleepStep {
			distort(&o, &a)
			return o.StepFor(a)
		}, State.Order}
	}
	for name, broken := range map[string]rules{
		"sleep needs agreement": eachReport(func(s State, r *Report) {
			if s.Phase == sleep.Announced {
				*r = Report{Epoch: s.Epoch, State: Dormant}
			}
		}),
		"a report holds for one epoch": eachReport(func(s State, r *Report) { r.Epoch = s.Epoch }),
		"a client wakes":               leader(func(t *Target) { t.WakeRequested = t.WakeRequested && t.State.Phase != sleep.Asleep }),
		"a client keeps awake":         leader(func(t *Target) { t.WakeRequested = t.WakeRequested && t.State.Phase != sleep.Awake }),
		"a pod must be seen to go":     leader(func(t *Target) { t.Observation = Observation{t.State.Epoch, Stopped} }),
		"a stop holds":                 leader(func(t *Target) { t.Suspended = t.Suspended && !t.WakeRequested }),
		"a freeze is no stop": {func(t Target) State {
			t.State.Freeze = false
			return Decide(t)
		}, realRules.stepFor, State.Order},
		"a frozen agent serves again":    agent(func(o *tunnel.SleepOrder, _ *tunnel.SleepProgress) { o.Slept = max(o.Slept, o.Epoch) }),
		"data thaws a container":         {Decide, realRules.stepFor, func(s State, _ ...Report) Order { return s.Order() }},
		"a keystroke wakes":              mistaking(NeedsWake, NeedsNothing),
		"a keepalive does not":           mistaking(NeedsThaw, NeedsWake),
		"stopAfter stops":                mistaking(NeedsStop, NeedsNothing),
		"nothing else does":              mistaking(NeedsNothing, NeedsStop),
		"a dying pod stays dormant":      agent(func(o *tunnel.SleepOrder, _ *tunnel.SleepProgress) { o.Slept = 0 }),
		"a new pod ignores an old sleep": agent(func(_ *tunnel.SleepOrder, a *tunnel.SleepProgress) { a.Served = true }),
		"an old order is ignored":        agent(func(o *tunnel.SleepOrder, a *tunnel.SleepProgress) { a.Epoch = min(a.Epoch, o.Epoch-1) }),
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range *seeds {
				if err := simulate(seed, broken).err; err != nil {
					t.Logf("seed %d: %.80v", seed, err)
					return
				}
			}
			t.Error("the simulation passes without this rule")
		})
	}
}
