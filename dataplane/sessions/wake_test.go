package sessions

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/warren-rde/warren/dataplane/internal/problem"
	"github.com/warren-rde/warren/dataplane/route"
	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/internal/tunnel"
)

const (
	awake  = gatewaypb.SleepPhase_SLEEP_PHASE_UNSPECIFIED
	asleep = gatewaypb.SleepPhase_SLEEP_PHASE_ASLEEP
	waking = gatewaypb.SleepPhase_SLEEP_PHASE_WAKING

	wakeTimeout = 5 * time.Minute
)

// A sleepTest has a workload whose pod is asleep at first. It runs in fake time.
type sleepTest struct {
	*Workload
	t *testing.T
}

func runSleepTest(t *testing.T, test func(sleepTest)) {
	synctest.Test(t, func(t *testing.T) {
		w := sleepTest{newTestAgents().NewWorkload("id", route.NewPolicy(nil), func() {}), t}
		w.set(&gatewaypb.Sleep{Phase: asleep, Epoch: 1})
		test(w)
	})
}

func (w sleepTest) set(sleep *gatewaypb.Sleep) {
	sleep.Pod, sleep.WakeTimeout = true, durationpb.New(wakeTimeout)
	w.SetPolicy(route.NewPolicy(&gatewaypb.Workload{Sleep: sleep}))
	synctest.Wait()
}

func (w sleepTest) connect(kind route.RequestKind) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		_, err := w.AwaitService(w.t.Context(), "web", kind)
		outcome <- err
	}()
	synctest.Wait()
	return outcome
}

// want checks for "waiting", "served", or the start of a refusal's reason and text.
func (w sleepTest) want(conn <-chan error, want string) {
	w.t.Helper()
	synctest.Wait()
	got := "waiting"
	if len(conn) > 0 {
		got = "served"
		if err := <-conn; err != nil {
			got = problem.From(err).Reason + " " + err.Error()
		}
	}
	if !strings.HasPrefix(got, want) {
		w.t.Errorf("the connection's outcome is %q, want %q", got, want)
	}
}

func TestWaitForAWakeEnds(t *testing.T) {
	runSleepTest(t, func(w sleepTest) {
		first, page := w.connect(route.Plain), w.connect(route.PageLoad)
		w.set(&gatewaypb.Sleep{Phase: waking, Epoch: 1, Progress: "no room"})
		time.Sleep(progressPageDelay)
		w.want(page, "waking Waking the workload: no room")
		time.Sleep(wakeTimeout - progressPageDelay - time.Second)
		second := w.connect(route.Plain)
		w.want(first, "waiting")
		time.Sleep(time.Second)
		w.want(first, "wake_timeout")
		w.set(&gatewaypb.Sleep{Phase: awake, Epoch: 1})
		w.want(second, "served")

		w.set(&gatewaypb.Sleep{Phase: asleep, Epoch: 2})
		third := w.connect(route.Plain)
		w.Remove()
		w.want(third, "unknown_host")
	})
}

func TestFlowsLeaveRoomForConnectionsToWait(t *testing.T) {
	runSleepTest(t, func(w sleepTest) {
		w.SetPolicy(route.NewPolicy(&gatewaypb.Workload{
			Sleep: w.policy.Load().GetSleep(), Services: []*gatewaypb.Service{{Name: "dns", Protocol: gatewaypb.Protocol_PROTOCOL_UDP}},
		}))
		for range maxWaiting {
			go func() { _, _ = w.AwaitService(w.t.Context(), "dns", route.Plain) }()
		}
		synctest.Wait()
		w.want(w.connect(route.Plain), "waiting")
	})
}

func TestFailedWakeIsToldOnce(t *testing.T) {
	runSleepTest(t, func(w sleepTest) {
		first := w.connect(route.Plain)
		w.set(&gatewaypb.Sleep{Phase: asleep, Epoch: 2, Failure: "it crashed"})
		w.want(first, "wake_failed The workload could not be woken: it crashed")
		w.want(w.connect(route.PageLoad), "wake_failed") // This is a reload of the progress page.
		second := w.connect(route.Plain)
		time.Sleep(failureShownFor)
		page := w.connect(route.PageLoad)
		w.set(&gatewaypb.Sleep{Phase: awake, Epoch: 2})
		w.want(second, "served")
		w.want(page, "served")
	})
}

func TestBackgroundWaitsUnlessQuietBelow(t *testing.T) {
	runSleepTest(t, func(w sleepTest) {
		conn := w.connect(route.Background)
		w.want(conn, "waiting")
		w.set(&gatewaypb.Sleep{Phase: asleep, Epoch: 1, QuietBelow: 1})
		w.want(conn, "asleep")
		w.set(&gatewaypb.Sleep{Phase: waking, Epoch: 1, QuietBelow: 1})
		w.want(w.connect(route.Background), "waiting")
	})
}

// The leader may be lost during a transition.
func TestAgentsReportDecidesDuringATransition(t *testing.T) {
	const announced = gatewaypb.SleepPhase_SLEEP_PHASE_ANNOUNCED
	runSleepTest(t, func(w sleepTest) {
		for _, c := range []struct {
			phase  gatewaypb.SleepPhase
			report tunnel.SleepReport
			want   bool
		}{
			{announced, tunnel.SleepReport{Epoch: 1, State: tunnel.Busy}, false},
			{announced, tunnel.SleepReport{Epoch: 2, State: tunnel.Busy}, true},
			{announced, tunnel.SleepReport{Epoch: 2, State: tunnel.Dormant}, false},
			{asleep, tunnel.SleepReport{Epoch: 2, State: tunnel.Busy}, false},
			{waking, tunnel.SleepReport{Epoch: 2, State: tunnel.Dormant}, false},
			{waking, tunnel.SleepReport{Epoch: 2, State: tunnel.Idle, Starting: true}, false},
			{waking, tunnel.SleepReport{Epoch: 2, State: tunnel.Idle}, true},
		} {
			w.set(&gatewaypb.Sleep{Phase: c.phase, Epoch: 2})
			s := &session{workload: w.Workload, agent: tunnel.AgentState{Sleep: &c.report}}
			if got := s.beginOpen("web"); got != c.want {
				t.Errorf("%v with %+v opens a stream: %v", c.phase, c.report, got)
			}
		}

		// A gateway that has neither the agent nor a control plane tries the agent's gateway.
		w.SetEndpoints([]routing.Endpoint{{GatewayID: "other"}})
		w.set(&gatewaypb.Sleep{Phase: announced, Epoch: 3})
		w.want(w.connect(route.Plain), "served")
		if left := w.timeLeftToWait(time.Now()); left != wakeTimeout {
			t.Errorf("it keeps trying for %v", left)
		}
	})
}

func TestIdleTimeIsByTheGatewaysClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var state sleepState
		since := time.Now().Add(-time.Hour)
		state.updateIdleSince(&tunnel.SleepReport{IdleMillis: time.Hour.Milliseconds()})
		time.Sleep(time.Minute + 300*time.Millisecond) // The repeated report arrives late.
		state.updateIdleSince(&tunnel.SleepReport{IdleMillis: (time.Hour + time.Minute).Milliseconds()})
		if !state.idleSince.Equal(since) {
			t.Errorf("idle since %v, want %v", state.idleSince, since)
		}
	})
}
