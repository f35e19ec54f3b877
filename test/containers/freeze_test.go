//go:build e2e && linux

package containers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/engine"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const stopWarning = "will be stopped in"

// A sleeper is a container with a terminal open on built-in SSH. Its main process notes each SIGTERM in a file.
type sleeper struct {
	workload
	terminal *rig.Terminal
}

func newSleeper(t *testing.T, name, settings string) *sleeper {
	t.Helper()
	s := &sleeper{workload: newSite(t).workload(t, name)}
	s.set("")
	s.awaitPhase("Ready")
	// At this level ssh logs the answers to its keepalives. It hangs up after 6 s without one.
	s.terminal = must.Get(s.rig.Terminal(s.CLI.Command("ssh", name, "-o", "RequestTTY=force", "-o", "LogLevel=DEBUG3",
		"-o", "ServerAliveInterval=1", "-o", "ServerAliveCountMax=5")))(t)
	s.types("kept=42; echo $((6*7))=\n", "42=")
	s.set(settings)
	return s
}

func (s *sleeper) set(settings string) {
	s.t.Helper()
	must.Do(s.t, s.CLI.Apply(fmt.Sprintf(`{apiVersion: frp.byai.io/v1beta1, kind: RDEAgent, metadata: {name: %s}, spec: {
  owner: admin, quietBelow: 1Mi, services: [{name: ssh, protocol: SSH}], %s
  workloadContainer: {image: %q, command: [sh, -c, "trap 'echo term >>/tmp/signals; exit' TERM; while :; do sleep 600 & wait; done"]}}}`,
		s.name, settings, engine.BusyBox)))
}

func (s *sleeper) types(keys, want string) {
	s.t.Helper()
	must.Get(s.terminal.Type(keys, want))(s.t)
}

func (s *sleeper) awaitFrozen() {
	s.t.Helper()
	s.awaitCondition("Ready", "Frozen")
	s.awaitState("workload", "paused")
}

func (s *sleeper) awaitStopped(reason string) {
	s.t.Helper()
	s.awaitCondition("Ready", reason)
	s.awaitState("workload", "exited")
	s.awaitState("warren-agent", "exited")
}

func (s *sleeper) wakes() int { return len(s.Lines("waking the workload")) }

func (s *sleeper) run(command string) string {
	s.t.Helper()
	return strings.TrimSpace(s.warren("ssh", "--", command))
}

func TestTerminalThroughAFreeze(t *testing.T) {
	t.Parallel()
	s := newSleeper(t, "frozen", "ttl: 1s,")
	s.awaitFrozen()
	s.types("echo $((6*7))=\n", "42=") // This also passes over what ssh has logged so far.
	must.Do(t, s.WaitLog("waking the workload"))

	s.awaitFrozen()
	wakes := s.wakes()
	for range 6 {
		s.types("", "receive packet: type 82")
	}
	s.awaitFrozen()
	rigtest.Expect(t, "the number of wakes after keepalives", s.wakes(), wakes)
	s.types("echo $kept=\n", "42=")

	s.awaitFrozen()
	rigtest.Expect(t, "a new connection's output", s.run("cat /tmp/signals 2>/dev/null; echo up"), "up")
	s.awaitFrozen()
	s.warren("stop")
	s.awaitStopped("Suspended")
	s.warren("start")
	rigtest.Expect(t, "the signals", s.run("cat /tmp/signals"), "term")

	s.set("ttl: 1h,")
	eventually(t, func() error { _, err := s.CLI.Output("sleep", s.name); return err })
	s.awaitFrozen()
	s.warren("start")
	eventually(t, func() error { _, err := s.CLI.Output("sleep", s.name); return err })
	s.awaitFrozen()
	s.warren("restart")
	rigtest.Expect(t, "the signals after a restart while frozen", s.run("cat /tmp/signals"), "term\nterm")
}

func TestFrozenContainerIsStoppedAfterAWarning(t *testing.T) {
	t.Parallel()
	dockerOnly(t)
	s := newSleeper(t, "expiring", "ttl: 1s, stopAfter: 4s,")
	s.types("", stopWarning)
	s.awaitStopped("Sleeping")
	rigtest.Expect(t, "the signals", s.run("cat /tmp/signals"), "term")
}

func TestKeystrokeKeepsAContainerFromStopping(t *testing.T) {
	t.Parallel()
	dockerOnly(t)
	s := newSleeper(t, "warned", "ttl: 6s, sleepMode: stop,")
	s.types("", stopWarning)
	s.types(" ", stopWarning) // A stop would have ended the session.
	s.awaitStopped("Sleeping")
}

func TestSetupKeepsAwake(t *testing.T) {
	t.Parallel()
	dockerOnly(t)
	repo := must.Get(eng.NewRepo("slow-setup", map[string]string{".devcontainer.json": `{"postCreateCommand": "until [ -e /tmp/go ]; do sleep 0.1; done"}`}))(t)
	w := newSite(t).workload(t, "slow-setup")
	must.Do(t, w.CLI.Apply(fmt.Sprintf(`{apiVersion: frp.byai.io/v1beta1, kind: RDEAgent, metadata: {name: %s}, spec: {
  owner: admin, ttl: 1s, services: [{name: ssh, protocol: SSH}], setup: {repo: %q}, workloadContainer: {image: %q}}}`, w.name, repo.URL, engine.Git)))
	must.Get(w.WaitStatus(w.name, func(a rig.RDEAgent) bool { return strings.Contains(a.Condition("IdleSleep").Message, "its setup") }))(t)
	w.sh("sleep 2; touch /tmp/go") // A frozen container would never finish this.
	w.awaitCondition("Ready", "Frozen")
}
