package test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestSleep(t *testing.T) {
	t.Parallel()
	cases := []struct {
		name      string
		everyPath bool
		run       func(*testing.T, *install)
	}{
		{"HundredPostsArriveOnce", true, hundredPosts},
		{"OpenWebSocketKeepsAwake", true, openWebSocket},
		{"OpenSSHSessionKeepsAwake", true, openSSHSession},
		{"ProbesAndRefusalsAreNoUse", false, probesAndRefusals},
		{"ReconnectDoesNotUndoAStop", true, reconnectAfterStop},
		{"SameManifestLeavesAsleep", false, sameManifest},
		{"RandomMoments", true, burstsAroundSleep},
		{"LateService", true, lateService},
		{"SlowerThanTTL", true, slowerThanTTL},
		{"FailedWake", true, failedWake},
		{"QuietBelow", true, trafficBelowThreshold},
		{"BusyAbove", false, busyAboveThreshold},
		{"Hold", false, holdKeepsAwake},
		{"Commands", false, powerCommands},
		{"AgentRestart", false, agentRestartedAsleep},
	}
	for _, p := range paths {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			shared := p.start(t)
			for _, c := range cases {
				if c.everyPath || p.name == websocketPath.name {
					shared.run(c.name, c.run)
				}
			}
		})
	}
}

func hundredPosts(t *testing.T, in *install) {
	s := in.app(rig.Spec{TTL: "1h"}).launch()
	in.warren("sleep", s.name)
	s.waitAsleep()
	var posts sync.WaitGroup
	for range 100 {
		posts.Go(func() {
			if err := s.postLine("web", nonce()); err != nil {
				t.Error(err)
			}
		})
	}
	posts.Wait()
	s.expectJournaledOnce(100)
	rigtest.Expect(t, "the number of starts", s.starts(), 2)
	rigtest.Expect(t, "the agent's warnings", strings.Join(s.agent.Lines("WARN"), "\n"), "")
}

func openWebSocket(t *testing.T, in *install) {
	s := in.app(rig.Spec{TTL: shortTTL}).launch().waitAsleep()
	socket := in.webSocket(s.url("web") + "/mirror")
	s.expectNoTransition()
	must.Do(t, echo(socket))
	socket.Close()
	s.waitAsleep()
}

func openSSHSession(t *testing.T, in *install) {
	server := prepareSSHD(in)
	s := &sleeper{
		workload: &workload{install: in}, argv: append([]string{server.Server.Program}, server.Server.Args...),
		spec: rig.Spec{TTL: shortTTL, Services: []rig.Service{tcpService("ssh", server.Port)}},
	}
	shell := server.session(s.launch().waitAsleep().addr("ssh"))
	s.expectNoTransition()
	must.Do(t, shell.echo(rig.Timeout))
	shell.stdin.Close()
	s.waitAsleep()
}

// repeatInBackground repeats something until stop is called or the test ends.
func repeatInBackground(t *testing.T, do func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var loop sync.WaitGroup
	loop.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			do(ctx)
		}
	})
	stop = func() { cancel(); loop.Wait() }
	t.Cleanup(stop)
	return stop
}

func probesAndRefusals(t *testing.T, in *install) {
	s := in.app(rig.Spec{TTL: shortTTL})
	s.spec.Services[1].Access, s.spec.Services[2].AllowFrom = "owner", []string{"192.0.2.0/24"}
	s.launch()
	bob, client := in.token("user", "bob"), in.client()
	web, private, closed := s.url("web"), s.url("late"), s.addr("echo")
	// This also leaves an idle keep-alive connection.
	must.Do(t, fetch(t.Context(), in.client(), web).hasStatus(http.StatusOK))
	repeatInBackground(t, func(context.Context) {
		// As a kubelet does, which goes straight to the port and may find it closed.
		_ = echoOnce("", rig.Loopback(s.spec.Services[2].Port), rig.Timeout)
		ctx := context.WithoutCancel(t.Context())
		for _, err := range []error{
			fetch(ctx, client, private, asPageLoad...).hasStatus(http.StatusSeeOther),
			fetch(ctx, client, private, "Warren-Token", bob).hasStatus(http.StatusForbidden),
			checkRejected("", closed),
		} {
			if err != nil {
				t.Error(err)
			}
		}
	})
	s.waitAsleep().expectNoTransition()
	must.Do(t, in.get(private, "Warren-Token", in.token("user", "alice")).hasStatus(http.StatusOK))
	s.waitAsleep()
}

func reconnectAfterStop(t *testing.T, in *install) {
	s := in.app(rig.Spec{TTL: shortTTL}).launch()
	addr := s.addr("echo")
	conn := dialEcho(t, addr)
	repeatInBackground(t, func(context.Context) { _ = echoOnce("", addr, rig.Timeout) })
	in.warren("stop", s.name)
	must.Do(t, checkAborted("a connection to a stopped workload", conn))
	rigtest.Eventually(t, func() error { return equal("the number of stops", s.stops(), s.starts()) })
	s.expectNoTransition()
	must.Do(t, in.get(s.url("web"), asPageLoad...).isRefusal(http.StatusServiceUnavailable, "suspended"))
	s.waitPhase("Suspended")

	in.warren("start", s.name)
	rigtest.Eventually(t, echoes(addr))
}

func sameManifest(t *testing.T, in *install) {
	s := in.app(rig.Spec{TTL: shortTTL}).launch().waitAsleep()
	s.applySpec()
	s.spec.Services[0].RewriteHost = true // Nor does a change wake it.
	s.applySpec()
	s.expectNoTransition()
	rigtest.Expect(t, "the number of starts", s.starts(), 1)

	s.spec.TTL = nil
	s.applySpec()
	s.waitListening("web")
	rigtest.Expect(t, "the number of starts without a ttl", s.starts(), 2)
}

// burstsAroundSleep sends bursts of connections at about the moment of sleep. Every third burst
// waits for the command to stop, so that transitions happen however slow the machine is.
func burstsAroundSleep(_ *testing.T, in *install) {
	const (
		workloads, bursts, burst = 3, 12, 5
		ttl                      = 400 * time.Millisecond
	)
	for i := range workloads {
		in.run(fmt.Sprint(i), func(t *testing.T, in *install) {
			s := in.app(rig.Spec{TTL: fmt.Sprint(ttl.Seconds(), "s")}).launch()
			for i := range bursts {
				if i%3 == 0 {
					rigtest.Eventually(t, func() error { return equal("the number of stops", s.stops(), s.starts()) })
				} else {
					// A request's stream stays in the gateway's pool for a second.
					time.Sleep(ttl - 10*time.Millisecond + rand.N(ttl/8) + time.Duration((i+1)%2)*time.Second) //nolint:gosec // No secret.
				}
				var visitors sync.WaitGroup
				for j := range burst {
					visitors.Go(func() {
						time.Sleep(rand.N(20 * time.Millisecond)) //nolint:gosec // No secret.
						visit := func() error { return echoOnce("", s.addr("echo"), rig.Timeout) }
						if i%2 == 1 && j%2 == 0 {
							visit = func() error { return s.postLine("web", nonce()) }
						}
						if err := visit(); err != nil {
							t.Errorf("burst %d: %v", i, err)
						}
					})
				}
				visitors.Wait()
			}
			s.expectJournaledOnce(bursts * burst)
			t.Log("sleeps:", s.stops())
		})
	}
}

// inBackground returns a function that waits for the outcome.
func inBackground(do func() error) (outcome func() error) {
	done := make(chan error, 1)
	go func() { done <- do() }()
	return func() error { return <-done }
}

func lateService(t *testing.T, in *install) {
	s := in.app(rig.Spec{TTL: "1h"}).launch()
	in.warren("sleep", s.name)
	startListening := s.waitAsleep().setControlFile(slowFile)
	late := inBackground(func() error { return s.postLine("late", "late\n") })
	must.Do(t, s.postLine("web", "quick\n"))
	dialEcho(t, s.addr("echo"))

	page := in.get(s.url("late"), asPageLoad...)
	must.Do(t, page.isRefusal(http.StatusServiceUnavailable, "waking"))
	mentions(t, page.body, "<progress", "location.reload")
	startListening()
	must.Do(t, late())
	rigtest.Expect(t, "the arrivals of the request that waited", s.journalCounts()["late\n"], 1)
	rigtest.Expect(t, "the number of starts", s.starts(), 2)
}

// The agent sees no use while visitors wait at a gateway.
func slowerThanTTL(t *testing.T, in *install) {
	s := in.app(rig.Spec{TTL: shortTTL}).launch().waitAsleep()
	startListening := s.setControlFile(slowFile)
	late := inBackground(func() error { return s.postLine("late", nonce()) })
	rigtest.Eventually(t, func() error { return equal("the number of starts", s.starts(), 2) })
	s.expectNoTransition()
	startListening()
	must.Do(t, late())
	s.waitAsleep()
}

func failedWake(t *testing.T, in *install) {
	s := in.app(rig.Spec{TTL: "1h"}).launch()
	in.warren("sleep", s.name)
	stopCrashing := s.waitAsleep().setControlFile(crashFile)
	got := in.get(s.url("web"))
	must.Do(t, got.isRefusal(http.StatusServiceUnavailable, "wake_failed"))
	mentions(t, got.body, "exit status 3")
	rigtest.Eventually(t, func() error {
		got = in.get(s.url("web"), asPageLoad...)
		return got.isRefusal(http.StatusServiceUnavailable, "wake_failed")
	})
	mentions(t, got.body, "<h1>", "exit status 3")
	must.Do(t, checkAborted("a connection to a workload that cannot wake", dial(t, s.addr("echo"))))
	refused(t, in.rig, in.cli.Command("wake", s.name), "exit status 3")
	s.waitPhase("Failed")
	mentions(t, in.warren("describe", s.name), "exit status 3")

	stopCrashing()
	// The gateway may still be a moment behind the status.
	rigtest.Eventually(t, func() error { return s.postLine("web", nonce()) })
	s.expectJournaledOnce(1)
}

func trafficBelowThreshold(t *testing.T, in *install) {
	s := in.app(rig.Spec{TTL: "2s", QuietBelow: "1Mi"}).launch()
	url, client := s.url("web"), in.client()

	// Each round trip carries more bytes than the threshold allows in half a ttl.
	loud, payload := dial(t, s.addr("echo")), strings.Repeat("x", 30<<10)+"\n"
	roundTrip := func() error {
		if err := loud.SetDeadline(time.Now().Add(rig.Timeout)); err != nil {
			return err
		}
		if _, err := fmt.Fprint(loud, payload); err != nil {
			return err
		}
		_, err := io.ReadFull(loud, make([]byte, len(payload)))
		return err
	}
	must.Do(t, roundTrip())
	stopTraffic := repeatInBackground(t, func(context.Context) {
		if err := roundTrip(); err != nil {
			t.Error(err)
		}
	})
	repeatInBackground(t, func(ctx context.Context) { fetch(ctx, client, url, asBackground...) })
	s.expectNoTransition()

	stopTraffic()
	s.waitAsleep()
	if _, err := io.Copy(io.Discard, loud); timedOut(err) {
		t.Error("a quiet connection outlived the command")
	}
	rigtest.Eventually(t, func() error { return in.get(url, asBackground...).isRefusal(http.StatusServiceUnavailable, "asleep") })
	must.Do(t, in.get(url, "Origin", url, "Connection", "Upgrade", "Upgrade", "websocket").isRefusal(http.StatusServiceUnavailable, "asleep"))
	s.expectNoTransition()
	rigtest.Eventually(t, func() error { return in.get(url, asPageLoad...).hasBody(appPage) })
}

func busyAboveThreshold(t *testing.T, in *install) {
	if runtime.GOOS != "linux" {
		t.Skip("busyAbove works on Linux")
	}
	setsid := rigtest.Need(t, "setsid")
	s := in.app(rig.Spec{TTL: "2s", BusyAbove: "5m"}).launch()
	finish := s.setControlFile(workFile)
	must.Do(t, s.post(s.url("web")+"/run", setsid+` sh -c 'while [ -e `+workFile+` ]; do :; done' &`).hasBody("ran"))
	s.expectNoTransition()
	s.waitKeptAwakeBy("processor use")
	finish()
	s.waitAsleep()
}

func holdKeepsAwake(t *testing.T, in *install) {
	s := in.app(rig.Spec{TTL: shortTTL}).launch()
	finish := s.setControlFile(workFile)
	must.Do(t, s.post(s.url("web")+"/run", fmt.Sprintf(
		`%q hold -- sh -c 'touch held; while [ -e %s ]; do sleep 0.1; done' & until [ -e held ]; do sleep 0.1; done`,
		filepath.Join(in.rig.Bin, "warren-agent"), workFile)).hasBody("ran"))
	s.expectNoTransition()
	s.waitKeptAwakeBy(`a hold for "sh"`)
	refused(t, in.rig, in.cli.Command("sleep", s.name), "in use", "a hold")
	finish()
	s.waitAsleep()
}

func powerCommands(t *testing.T, in *install) {
	s := in.app(rig.Spec{TTL: "1h"}).launch()
	owner, other := in.as(in.token("user", "alice")), in.as(in.token("user", "bob"))
	does := func(verb string, words ...string) {
		t.Helper()
		out, err := owner.Output(verb, s.name)
		must.Do(t, err)
		mentions(t, out, words...)
	}
	isIn := func(phase string) {
		t.Helper()
		a, err := owner.Get(s.name)
		must.Do(t, err)
		rigtest.Expect(t, "the phase", a.Status.Phase, phase)
	}
	for _, verb := range []string{"wake", "sleep", "stop", "start", "describe"} {
		refused(t, in.rig, other.Command(verb, s.name), "not found")
	}
	s.waitListening("echo")
	does("describe", "is idle", "sleeps at", "That is in")
	does("wake", "is awake")

	conn := dialEcho(t, s.addr("echo"))
	s.waitKeptAwakeBy("connections")
	refused(t, in.rig, owner.Command("sleep", s.name), "in use", "connections", "warren stop")
	must.Do(t, echo(conn))
	rigtest.Expect(t, "the number of stops", s.stops(), 0)
	conn.Close()

	must.Do(t, s.postLine("web", nonce())) // What that leaves in a pool is no use.
	does("sleep", "is asleep")
	isIn("Sleeping")
	does("sleep", "is asleep")
	does("describe", "asked to", "Any connection wakes it")
	does("wake", "is awake")
	isIn("Ready")
	rigtest.Expect(t, "the number of starts", s.starts(), 2)

	does("stop", "is stopped")
	isIn("Suspended")
	refused(t, in.rig, owner.Command("wake", s.name), "warren start")
	s.waitStops(2)
	does("start", "is started")
	isIn("Ready")
	rigtest.Expect(t, "the number of starts", s.starts(), 3)

	plain := in.declare(echoService(t))
	refused(t, in.rig, owner.Command("wake", plain.name), "not connected")
	plain.connect(plain.direct())
	refused(t, in.rig, owner.Command("sleep", plain.name), "-- COMMAND")
}

func agentRestartedAsleep(t *testing.T, in *install) {
	s := in.app(rig.Spec{TTL: shortTTL}).launch().waitAsleep()
	in.stop(s.agent)
	s.waitPhase("Offline")
	s.startAgent()
	s.waitAsleep()
	must.Do(t, s.postLine("web", nonce()))
	rigtest.Expect(t, "the number of starts", s.starts(), 2)

	// A stop holds for the next agent too.
	in.warren("stop", s.name)
	in.stop(s.agent)
	s.startAgent()
	s.waitStops(1)
	s.waitPhase("Suspended")
}
