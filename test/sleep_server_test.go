package test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// These tests of sleep need a server of their own.

const transitions = "warren_controlplane_sleep_transitions_total"

func TestWorkloadThatNobodyVisitedSleeps(t *testing.T) {
	t.Parallel()
	in := cluster(t)
	longTTL := in.app(rig.Spec{TTL: "1h"}).launch()
	in.app(rig.Spec{TTL: "5s"}).launch().waitAsleep()

	s, leader := in.app(rig.Spec{TTL: "3s"}).launch(), in.cluster.ControlPlanes[0]
	restarted := time.Now()
	in.stop(leader.Process)
	must.Do(t, leader.Start())
	s.waitStops(1)
	s.waitAsleep()
	longTTL.wait(func(a rig.RDEAgent) bool { return !a.Status.SleepsAt.IsZero() })
	if since := longTTL.status.Status.SleepsAt.Add(-time.Hour); !since.Before(restarted.Add(-time.Second)) {
		t.Errorf("a workload counts as idle since %v, as if the restart at %v had been use", since, restarted)
	}
}

func TestKilledWhileAsleep(t *testing.T) {
	t.Parallel()
	in := up(t)
	s := in.app(rig.Spec{TTL: shortTTL}).launch().waitAsleep()
	visited := in.app(rig.Spec{TTL: shortTTL}).launch().waitAsleep()
	in.entry.Kill()
	must.Do(t, in.entry.Start())
	// This need not wait for the agent to be back.
	must.Do(t, visited.postLine("web", nonce()))
	visited.waitAsleep()

	rigtest.Expect(t, "the starts of the workload that nobody visited", s.waitAsleep().starts(), 1)
	dialEcho(t, s.addr("echo"))
}

func TestWakeTimeout(t *testing.T) {
	t.Parallel()
	in := up(t, "--wake-timeout", "1s")
	s := in.app(rig.Spec{TTL: "1h"})
	s.setControlFile(slowFile)
	exit := s.setControlFile(lingerFile)
	s.launch().waitListening("web")
	in.warren("sleep", s.name)
	s.waitAsleep()

	// The next run cannot begin until the last has ended.
	must.Do(t, s.post(s.url("web")+"/note", "too late\n").isRefusal(http.StatusGatewayTimeout, "wake_timeout"))
	must.Do(t, checkAborted("a connection that waited too long", dial(t, s.addr("echo"))))
	exit()
	rigtest.Eventually(t, func() error { return s.postLine("web", nonce()) })
	s.expectJournaledOnce(1)
	// A service that never listens is not waited for again.
	rigtest.Eventually(t, func() error { return in.get(s.url("late")).isRefusal(http.StatusBadGateway, "not_listening") })
}

func TestWaitingLimit(t *testing.T) {
	t.Parallel()
	const limit = 2000
	in := up(t)
	s := in.app(rig.Spec{TTL: "1h"})
	s.spec.Services = append(s.spec.Services, tcpService("raw", s.spec.Services[1].Port))
	startListening := s.setControlFile(slowFile)
	s.launch()
	// Among busy tests each dial waits for the poller, and 2,000 in a row would outlast the first one's deadline.
	waiting := make([]*net.TCPConn, limit)
	var dials errgroup.Group
	dials.SetLimit(100)
	for i := range waiting {
		dials.Go(func() (err error) {
			if waiting[i], err = dialFrom("", s.addr("raw")); err == nil {
				t.Cleanup(func() { waiting[i].Close() })
				_, err = fmt.Fprint(waiting[i], "GET / HTTP/1.0\r\n\r\n")
			}
			return err
		})
	}
	must.Do(t, dials.Wait())
	must.Do(t, in.entry.WaitMetric(limit, "warren_gateway_waiting"))
	must.Do(t, in.get(s.url("late")).isRefusal(http.StatusServiceUnavailable, "wake_limit"))
	s.waitListening("web")
	must.Do(t, s.postLine("web", nonce())) // What is up is not affected.

	startListening()
	for _, conn := range waiting {
		must.Do(t, read(http.ReadResponse(bufio.NewReader(conn), nil)).hasBody(appPage))
	}
	must.Do(t, in.entry.WaitMetric(0, "warren_gateway_waiting"))
}

func TestSleepDryRun(t *testing.T) {
	t.Parallel()
	in := up(t, "--sleep-dry-run")
	s := in.app(rig.Spec{TTL: shortTTL}).launch()
	for spared := range 2 {
		must.Do(t, in.entry.WaitMetric(float64(spared+1), transitions, "step=spared"))
		s.wait(func(a rig.RDEAgent) bool { return a.Condition("IdleSleep").Reason == "WouldSleep" })
		mentions(t, in.warren("describe", s.name), "dry run")
		conn := dialEcho(t, s.addr("echo"))
		s.waitKeptAwakeBy("connections")
		conn.Close()
	}
	must.Do(t, in.entry.WaitLog("would sleep", s.name))
	rigtest.Expect(t, "the number of stops", s.stops(), 0)
	in.warren("sleep", s.name) // A request is still carried out.
	s.waitAsleep()
}

func TestSleepMetrics(t *testing.T) {
	t.Parallel()
	in := up(t)
	g, s := in.entry, in.app(rig.Spec{}).launch()
	in.warren("sleep", s.name)
	must.Do(t, g.WaitMetric(1, "warren_controlplane_workloads_asleep"))
	rigtest.Eventually(t, func() error {
		return equal("having slept", in.metric(g, "warren_controlplane_asleep_seconds_total") > 0, true)
	})
	s.waitAsleep()
	dialEcho(t, s.addr("echo"))
	must.Do(t, g.WaitMetric(1, transitions, "step=awake"))
	refused(t, in.rig, in.cli.Command("sleep", s.name), "in use")

	must.Do(t, g.WaitMetric(0, "warren_controlplane_workloads_asleep"))
	for step, want := range map[string]float64{"announced": 2, "asleep": 1, "waking": 1, "awake": 1, "cancelled": 1, "ended": 0} {
		must.Do(t, g.WaitMetric(want, transitions, "step="+step))
	}
	page, err := g.AdminGet("/metrics")
	must.Do(t, err)
	mentions(t, page, "warren_controlplane_wake_seconds_count 1\n", "warren_gateway_wake_wait_seconds_count 1\n")
}
