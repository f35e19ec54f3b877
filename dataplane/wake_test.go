package dataplane

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/warren-rde/warren/dataplane/internal/uplink"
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

// A dormitory is a gateway with one pod, which is asleep, in a bubble of fake time.
type dormitory struct {
	*workload
	t *testing.T
}

func inDormitory(t *testing.T, test func(dormitory)) {
	synctest.Test(t, func(t *testing.T) {
		link, err := uplink.New(uplink.Config{ControlPlanes: []string{"127.0.0.1:1"}, JoinToken: strings.Repeat("t", 40)})
		if err != nil {
			t.Fatal(err)
		}
		g := &Gateway{uplink: link, metrics: newMetrics(prometheus.NewRegistry(), link.Connected)}
		g.table = newTable(g)
		d := dormitory{newWorkload(g, "id", "uid", false), t}
		d.set(&gatewaypb.Sleep{Phase: asleep, Epoch: 1})
		test(d)
	})
}

func (d dormitory) set(sleep *gatewaypb.Sleep) {
	sleep.Pod, sleep.WakeTimeout = true, durationpb.New(wakeTimeout)
	d.setPolicy(&gatewaypb.Workload{Sleep: sleep})
	synctest.Wait()
}

func (d dormitory) visit(how manner) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		_, err := d.awaitService(d.t.Context(), "web", how)
		outcome <- err
	}()
	synctest.Wait()
	return outcome
}

// want checks for "waiting", "served", or the start of a refusal's reason and text.
func (d dormitory) want(visit <-chan error, want string) {
	d.t.Helper()
	synctest.Wait()
	got := "waiting"
	if len(visit) > 0 {
		got = "served"
		if err := <-visit; err != nil {
			got = explain(err).reason + " " + err.Error()
		}
	}
	if !strings.HasPrefix(got, want) {
		d.t.Errorf("the visitor's outcome is %q, want %q", got, want)
	}
}

func TestHoldingEnds(t *testing.T) {
	inDormitory(t, func(d dormitory) {
		first, page := d.visit(patient), d.visit(pageLoad)
		d.set(&gatewaypb.Sleep{Phase: waking, Epoch: 1, Progress: "no room"})
		time.Sleep(pagePatience)
		d.want(page, "waking Waking the workload: no room")
		time.Sleep(wakeTimeout - pagePatience - time.Second)
		second := d.visit(patient)
		d.want(first, "waiting")
		time.Sleep(time.Second)
		d.want(first, "wake_timeout")
		d.set(&gatewaypb.Sleep{Phase: awake, Epoch: 1})
		d.want(second, "served")

		d.set(&gatewaypb.Sleep{Phase: asleep, Epoch: 2})
		third := d.visit(patient)
		d.remove()
		d.want(third, "unknown_host")
	})
}

func TestFailedWakeIsToldOnce(t *testing.T) {
	inDormitory(t, func(d dormitory) {
		first := d.visit(patient)
		d.set(&gatewaypb.Sleep{Phase: asleep, Epoch: 2, Failure: "it crashed"})
		d.want(first, "wake_failed The workload could not be woken: it crashed")
		d.want(d.visit(pageLoad), "wake_failed") // The progress page, reloading.
		second := d.visit(patient)
		time.Sleep(failureShown)
		page := d.visit(pageLoad)
		d.set(&gatewaypb.Sleep{Phase: awake, Epoch: 2})
		d.want(second, "served")
		d.want(page, "served")
	})
}

func TestBackgroundWaitsUnlessQuietBelow(t *testing.T) {
	inDormitory(t, func(d dormitory) {
		visit := d.visit(background)
		d.want(visit, "waiting")
		d.set(&gatewaypb.Sleep{Phase: asleep, Epoch: 1, QuietBelow: 1})
		d.want(visit, "asleep")
		d.set(&gatewaypb.Sleep{Phase: waking, Epoch: 1, QuietBelow: 1})
		d.want(d.visit(background), "waiting")
	})
}

// The leader may be lost between two steps.
func TestAgentsWordBetweenSteps(t *testing.T) {
	const announced = gatewaypb.SleepPhase_SLEEP_PHASE_ANNOUNCED
	inDormitory(t, func(d dormitory) {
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
			d.set(&gatewaypb.Sleep{Phase: c.phase, Epoch: 2})
			s := &session{workload: d.workload, agent: tunnel.AgentState{Sleep: &c.report}}
			if got := s.letThrough("web"); got != c.want {
				t.Errorf("%v with %+v lets through: %v", c.phase, c.report, got)
			}
		}

		// A gateway that has neither the agent nor a control plane goes to the holder.
		d.setEndpoints([]routing.Endpoint{{GatewayID: "holder"}})
		d.set(&gatewaypb.Sleep{Phase: announced, Epoch: 3})
		d.want(d.visit(patient), "served")
		if left := d.holdFor(time.Now()); left != wakeTimeout {
			t.Errorf("it keeps trying for %v", left)
		}
	})
}

func TestIdleTimeIsByTheGatewaysClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var v vigil
		since := time.Now().Add(-time.Hour)
		v.noteReport(&tunnel.SleepReport{IdleMillis: time.Hour.Milliseconds()})
		time.Sleep(time.Minute + 300*time.Millisecond) // A repetition, which is late.
		v.noteReport(&tunnel.SleepReport{IdleMillis: (time.Hour + time.Minute).Milliseconds()})
		if !v.idleSince.Equal(since) {
			t.Errorf("idle since %v, want %v", v.idleSince, since)
		}
	})
}

func TestMannerOf(t *testing.T) {
	for _, c := range []struct {
		method, headers string
		want            manner
	}{
		{http.MethodGet, "Accept=*/*", patient},
		{http.MethodGet, "Accept=text/html,*/* Upgrade-Insecure-Requests=1", pageLoad},
		{http.MethodGet, "Accept=text/html,*/*", patient},
		{http.MethodGet, "Sec-Fetch-Mode=navigate Referer=http://a", pageLoad},
		{http.MethodPost, "Sec-Fetch-Mode=navigate Origin=http://a", patient},
		{http.MethodGet, "Sec-Fetch-Mode=cors", patient},
		{http.MethodGet, "Sec-Fetch-Mode=cors Sec-Fetch-Site=same-origin Accept=text/html", background},
		{http.MethodGet, "Referer=http://a", background},
		{http.MethodGet, "Origin=http://a Connection=Upgrade Upgrade=websocket", background},
	} {
		r := httptest.NewRequest(c.method, "/", nil)
		for header := range strings.FieldsSeq(c.headers) {
			name, value, _ := strings.Cut(header, "=")
			r.Header.Set(name, value)
		}
		if got := mannerOf(r); got != c.want {
			t.Errorf("%s with %s has manner %d, want %d", c.method, c.headers, got, c.want)
		}
	}
}
