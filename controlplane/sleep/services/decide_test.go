package services

import (
	"strings"
	"testing"
	"time"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/internal/coordination"
)

const awake, announced, asleep, waking = sleep.Awake, sleep.Announced, sleep.Asleep, sleep.Waking

func TestDecide(t *testing.T) {
	const second, long = time.Second, time.Hour
	for name, c := range map[string]struct {
		inputs
		want step
	}{
		"in use":                  {inputs{phase: awake, running: true, idleLeft: second}, step{phase: awake, after: second}},
		"idle":                    {inputs{phase: awake, running: true}, step{phase: announced}},
		"idle but blocked":        {inputs{phase: awake, running: true, blocked: true}, step{phase: awake}},
		"stopped by another":      {inputs{phase: awake, idleLeft: second}, step{phase: asleep}},
		"waiting for nodes":       {inputs{phase: announced, running: true, elapsed: second}, step{phase: announced, after: agreementTimeout - second}},
		"a node is silent":        {inputs{phase: announced, running: true, elapsed: long}, step{phase: awake, overdue: true}},
		"all agree":               {inputs{phase: announced, running: true, agreed: true}, step{phase: asleep, action: scaleDown}},
		"one refuses":             {inputs{phase: announced, running: true, agreed: true, wanted: true}, step{phase: awake}},
		"asleep":                  {inputs{phase: asleep, marked: true}, step{phase: asleep}},
		"a client comes":          {inputs{phase: asleep, marked: true, wanted: true, blocked: true}, step{phase: waking}},
		"all are to wake":         {inputs{phase: asleep, marked: true, keepAwake: true}, step{phase: waking}},
		"but not what's not ours": {inputs{phase: asleep, keepAwake: true}, step{phase: asleep}},
		"started by another":      {inputs{phase: asleep, running: true, marked: true}, step{phase: asleep, action: unmark}},
		"never scaled down":       {inputs{phase: asleep, running: true}, step{phase: waking}},
		"old pods are ready":      {inputs{phase: waking, serving: true}, step{phase: waking, after: drainTimeout}},
		"other pods are ready":    {inputs{phase: waking, serving: true, sinceStop: long}, step{phase: waking, action: scaleUp}},
		"no pods are left":        {inputs{phase: waking}, step{phase: waking, action: scaleUp}},
		"starting":                {inputs{phase: waking, running: true, wakeTimeout: long}, step{phase: waking, after: long}},
		"never ready":             {inputs{phase: waking, running: true, elapsed: long, wakeTimeout: long}, step{phase: awake, overdue: true}},
		"stopped as it starts":    {inputs{phase: waking, started: true}, step{phase: asleep}},
		"ready":                   {inputs{phase: waking, running: true, serving: true}, step{phase: awake}},
	} {
		if got := decide(c.inputs); got != c.want {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}

func TestNothingElseScalesDown(t *testing.T) {
	for _, phase := range []sleep.Phase{awake, announced, asleep, waking} {
		for bits := range 1 << 10 {
			bit := func(n int) bool { return bits>>n&1 == 1 }
			s := inputs{
				phase: phase, running: bit(0), marked: bit(1), started: bit(2), serving: bit(3), wanted: bit(4), agreed: bit(5), blocked: bit(6), keepAwake: bit(7),
				idleLeft: time.Duration(bits >> 8 & 1), elapsed: time.Duration(bits>>9) * time.Hour,
			}
			if decide(s).action == scaleDown && (phase != announced || !s.agreed || s.wanted || s.blocked || s.keepAwake || s.idleLeft > 0) {
				t.Errorf("it scales down in %+v", s)
			}
		}
	}
}

func TestQuorum(t *testing.T) {
	start := time.Now()
	q := newQuorum(false, start)
	expect := func(after time.Duration, want string, agreed int64) {
		t.Helper()
		v := q.verdict(start.Add(after))
		if text := v.blocked.reason + ": " + v.blocked.message; !strings.HasPrefix(text, want) || v.agreed != agreed {
			t.Errorf("after %v it says %q and %d, want %q and %d", after, text, v.agreed, want, agreed)
		}
	}
	const free, silent = ": ", "NodeSilent: The daemon of the node b is silent"
	expect(0, "NodeSilent", 0)

	// The nodes' clocks are hours apart.
	q.setNode("a", true, start)
	q.setHeartbeat("a", &coordination.Heartbeat{Agreed: 7, WatchingSince: start.Add(5 * time.Hour)}, start)
	q.setNode("b", true, start)
	expect(time.Hour, silent, 0)
	q.setHeartbeat("b", &coordination.Heartbeat{Agreed: 5}, start.Add(time.Second))
	expect(0, free, 5)
	if q.lastGap != start {
		t.Error("a node that joined started the idle times again")
	}

	q.setHeartbeat("b", nil, start)
	q.setNode("b", false, start)
	q.setNode("b", false, start.Add(notReadyGracePeriod/2))
	expect(notReadyGracePeriod-1, silent, 0)
	expect(notReadyGracePeriod, free, 7)

	back := start.Add(time.Hour)
	q.setHeartbeat("b", &coordination.Heartbeat{Problem: "no hook", WatchingSince: start.Add(-time.Hour)}, back)
	expect(time.Hour, "NodeBlind: The daemon of the node b misses traffic: no hook", 0)
	if q.lastGap != back {
		t.Error("a daemon that was restarted did not start the idle times again")
	}

	q.alone = true
	expect(time.Hour, "SeveralNodes", 0)
	q.setHeartbeat("b", nil, back)
	q.removeNode("b")
	expect(0, free, 7)
}
