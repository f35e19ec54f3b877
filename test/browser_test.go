//go:build e2e

package test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestBrowser(t *testing.T) {
	t.Parallel()
	chromium, err := exec.LookPath("chromium")
	must.Do(t, err)
	in := up(t)
	refusals := func(reason string, atLeast float64) {
		t.Helper()
		rigtest.Eventually(t, func() error {
			n, err := in.entry.Metric("warren_gateway_refusals_total", "reason="+reason)
			must.Do(t, err)
			return equal("the number of answers with "+reason, min(n, atLeast), atLeast)
		})
	}
	s := in.app(rig.Spec{TTL: "1h", QuietBelow: "10Mi"}).launch()
	s.waitListening("web")
	in.warren("sleep", s.name)
	startListening := s.waitAsleep().setControlFile(slowFile)
	browser := in.start(rig.Command{Program: chromium, Args: []string{
		"--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--remote-debugging-port=0",
		"--user-data-dir=" + filepath.Join(in.rig.Dir, "chromium"),
		// It can reach nothing but the gateway.
		"--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND",
		s.url("late") + "/#cell-3",
	}})
	// Killing it would leave its children writing to the directory.
	t.Cleanup(func() { in.stop(browser) })

	// The progress page reloads by itself, and ends at the address that was asked for.
	refusals("waking", 3)
	startListening()
	rigtest.Eventually(t, func() error { return equal("the loads of the app's page", s.journalCounts()["loaded #cell-3\n"], 1) })

	// The tab is now forgotten, and goes on polling.
	s.spec.TTL = "2s"
	s.applySpec()
	s.waitAsleep()
	starts := s.starts()
	refusals("asleep", 10)
	rigtest.Expect(t, "the number of starts", s.starts(), starts)
}
