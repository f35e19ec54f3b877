//go:build e2e && linux

package containers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/engine"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// restartWithoutEngine starts the server again with a --runtime, and with an address at which
// the engine answers only once arrive has been called.
func (s *site) restartWithoutEngine(t *testing.T, runtime string) (arrive func()) {
	t.Helper()
	must.Do(t, s.Stop(syscall.SIGTERM))
	link := filepath.Join(s.rig.Dir, "engine.sock")
	s.Command.Host.Prefix = append(s.Command.Host.Prefix, "DOCKER_HOST=unix://"+link)
	s.Command.Args = append(s.Command.Args, "--runtime", runtime)
	must.Do(t, s.Start())
	return func() { must.Do(t, os.Symlink(strings.TrimPrefix(engine.Address, "unix://"), link)) }
}

func TestWorkloadsAfterAReboot(t *testing.T) {
	s := newSite(t)
	running, frozen, gone := s.workload(t, "was-running"), s.workload(t, "was-frozen"), s.workload(t, "was-deleted")
	for _, w := range []workload{running, frozen, gone} {
		w.apply(server("one", "64Mi"))
	}
	for _, w := range []workload{running, frozen, gone} {
		w.awaitPhase("Ready")
	}
	frozen.warren("sleep")
	frozen.awaitState("workload", "paused")

	arrive := s.restartWithoutEngine(t, "auto")
	must.Do(t, eng.Restart())
	running.expectIn("PodReady", running.awaitCondition("PodReady", "EngineUnavailable"), "engine.sock")
	rigtest.Expect(t, "the containers that the engine has started by itself", len(running.objects("ps")), 0)
	gone.warren("delete")
	// People prune the networks that no running container uses.
	if eng.Kind == engine.Docker {
		must.Get(eng.Output("network", "rm", running.objects("network", "ls")[0]))(t)
	}

	arrive()
	running.awaitPhase("Ready")
	running.await("the page", "one one", running.page)
	rigtest.Expect(t, "the log of the same container", running.warren("logs"), "run 2\n")
	gone.await("a deleted workload's containers", "[]", func() string { return fmt.Sprint(gone.objects("ps", "-a")) })
	rigtest.Expect(t, "the containers that run for a sleeping workload", len(frozen.objects("ps")), 0)
	rigtest.Expect(t, "its page", frozen.page(), "one one")

	// Now the server sees the engine go. It must start nothing while Docker shuts down, and see no crash in that.
	for runs := 3; runs <= 5 && eng.Kind == engine.Docker; runs++ {
		must.Do(t, eng.Restart())
		running.awaitOutput("workload", "wc -l </tmp/runs", fmt.Sprint(runs))
		running.awaitPhase("Ready")
	}
}

func TestWorkloadWaitsForARequiredEngine(t *testing.T) {
	dockerOnly(t)
	t.Parallel()
	s := newSite(t)
	arrive := s.restartWithoutEngine(t, "docker")
	w := s.workload(t, "waiting").apply(server("one", "64Mi"))
	w.awaitCondition("PodReady", "EngineUnavailable")
	arrive()
	w.awaitPhase("Ready")
}

func TestWorkloadFromBeforeTheEngineKeepsItsAgent(t *testing.T) {
	dockerOnly(t)
	t.Parallel()
	s := newSite(t)
	arrive := s.restartWithoutEngine(t, "auto")
	w := s.workload(t, "earlier").apply(server("one", "64Mi"))
	w.awaitCondition("AgentConnected", "NeverConnected")

	arrive()
	s.workload(t, "later").apply(server("one", "64Mi")).awaitPhase("Ready")
	rigtest.Expect(t, "the containers of the earlier workload", len(w.objects("ps", "-a")), 0)
	w.warren("restart", "--rebuild")
	w.awaitPhase("Ready")
}
