//go:build e2e && linux

package containers

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

const withVolume = `storage: [{name: data, size: 1Mi, mountPath: /data, reclaimPolicy: Delete}], workloadContainer: {image: IMAGE, command: [sh, -c, 'WAITS']}`

// whileStopped runs a script, in which $1 is the data directory, between a stop and a start of the server.
func (s *site) whileStopped(t *testing.T, script string, flags ...string) {
	t.Helper()
	must.Do(t, s.Stop(syscall.SIGTERM))
	must.Do(t, exec.Command("sh", "-ec", script, "sh", s.Dir).Run())
	s.Command.Args = append(s.Command.Args, flags...)
	must.Do(t, s.Start())
}

// run identifies the present run of the workload's container.
func (w workload) run() string {
	return w.inspect("workload", "{{.Id}} {{.State.StartedAt}} {{.State.Status}}")
}

func (w workload) rebuild() {
	w.t.Helper()
	old := w.id("workload")
	w.warren("restart", "--rebuild")
	w.await("whether the container is new", "true", func() string { id := w.id("workload"); return fmt.Sprint(id != "" && id != old) })
	w.awaitState("workload", "running")
}

func TestRestoreRemovesNothing(t *testing.T) {
	dockerOnly(t)
	t.Parallel()
	s := newSite(t)
	rebuilt, later := s.workload(t, "rebuilt-since").apply(withVolume), s.workload(t, "made-since")
	rebuilt.awaitPhase("Ready")
	rebuilt.rebuild()
	s.whileStopped(t, `cp -a "$1" "$1.backup"`)
	later.apply(withVolume)
	rebuilt.rebuild()
	later.awaitPhase("Ready")
	runs := rebuilt.run() + later.run()

	s.whileStopped(t, `rm -r "$1"; mv "$1.backup" "$1"`)
	must.Do(t, s.WaitLog("leaving a workload's containers as they are"))
	// Nor does a new workload of the same name remove them, or its deletion.
	later.expectIn("PodReady", later.apply(withVolume).awaitCondition("PodReady", "NotOwned"), "docker rm")
	later.warren("delete")
	later.apply(withVolume).awaitCondition("PodReady", "NotOwned")
	rebuilt.awaitCondition("PodReady", "Running")
	rigtest.Expect(t, "the containers after the restore", rebuilt.run()+later.run(), runs)
	id := rebuilt.id("workload")
	rebuilt.warren("restart")
	must.Get(s.WaitStatus(rebuilt.name, func(a rig.RDEAgent) bool { return a.Condition("AgentConnected").Status == "True" }))(t)
	rigtest.Expect(t, "the container after a restart", rebuilt.id("workload"), id)

	later.sh("echo kept >/data/file")
	must.Get(eng.Output(append([]string{"rm", "-f"}, later.objects("ps", "-a")...)...))(t)
	later.awaitCondition("PodReady", "Running")
	rigtest.Expect(t, "the volume", later.sh("cat /data/file"), "kept")
	rebuilt.rebuild()
}

func TestCopyLeavesTheOriginalsContainers(t *testing.T) {
	dockerOnly(t)
	t.Parallel()
	s := newSite(t)
	w := s.workload(t, "copied").apply(withVolume)
	w.awaitPhase("Ready")
	run := w.run()

	s.whileStopped(t, `cp -a "$1" "$1.copy"`, "--data-dir", s.Dir+".copy")
	w.expectIn("PodReady", w.awaitCondition("PodReady", "NotOwned"), s.Dir)
	w.warren("delete")
	w.apply(withVolume).awaitCondition("PodReady", "NotOwned")

	s.whileStopped(t, "", "--data-dir", s.Dir)
	w.awaitPhase("Ready")
	rigtest.Expect(t, "the container", w.run(), run)
}

func TestDeletionOutlastsARestart(t *testing.T) {
	dockerOnly(t)
	t.Parallel()
	s := newSite(t)
	w := s.workload(t, "deleted-meanwhile").apply(withVolume)
	w.awaitPhase("Ready")
	// What somebody has made of its container is theirs, although it has the same labels.
	image := must.Get(eng.Output("commit", "--pause=false", w.id("workload")))(t)
	theirs := must.Get(eng.Output("create", "--network=none", image))(t)

	arrive := s.restartWithoutEngine(t, "auto")
	w.awaitCondition("PodReady", "EngineUnavailable")
	w.warren("delete")
	eventually(t, func() error { _, err := os.Stat(s.Dir + "/deleted-workloads"); return err })
	s.whileStopped(t, "")
	arrive()
	w.await("what is left", theirs, func() string {
		return strings.Join(append(w.objects("ps", "-a", "--no-trunc"), w.objects("volume", "ls")...), " ")
	})
}

func TestContainerOutlastsItsAgents(t *testing.T) {
	dockerOnly(t) // Podman would not remove it.
	t.Parallel()
	w := newSite(t).workload(t, "agentless").apply(withVolume)
	w.awaitPhase("Ready")
	id := w.id("workload")
	w.warren("stop")
	w.awaitState("warren-agent", "exited")
	must.Get(eng.Output("rm", w.id("warren-agent")))(t)
	w.apply(withVolume+", suspended: false").awaitCondition("PodReady", "RebuildNeeded")
	rigtest.Expect(t, "the container", w.id("workload"), id)
	w.rebuild()
}

func TestVolumeOverItsSize(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	w := s.workload(t, "full").apply(withVolume)
	w.awaitPhase("Ready")
	w.awaitCondition("Isolated", "")
	w.sh("head -c 2500000 /dev/urandom >/data/large")
	s.whileStopped(t, "") // It measures when it starts.
	w.expectIn("PodReady", w.awaitCondition("PodReady", "VolumeOverSize"), "data holds 3Mi")
	w.apply(strings.Replace(withVolume, "1Mi", "4Mi", 1)).awaitCondition("PodReady", "Running")
}
