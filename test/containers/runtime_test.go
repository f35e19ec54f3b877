//go:build e2e && linux

package containers

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/engine"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// server counts its runs in its container, and serves its volume as a user who is not root.
func server(greeting, memory string) string {
	return `storage: [{name: data, size: 1Gi, mountPath: /data}, {name: cache, size: 1Gi, mountPath: /cache, reclaimPolicy: Delete}],
		workloadContainer: {image: IMAGE, securityContext: {runAsUser: 1234}, resources: {limits: {memory: ` + memory + `}},
		  env: [{name: GREETING, value: ` + greeting + `}],
		  command: [sh, -c, 'echo >>/tmp/runs; echo run $$(wc -l </tmp/runs); echo $(GREETING) >>/data/index.html; httpd -p 8000 -h /data; WAITS']}`
}

// page fetches the page of server through the gateway, which wakes the workload.
func (w workload) page() string {
	w.t.Helper()
	client := http.Client{Transport: must.Get(w.Transport())(w.t)}
	defer client.CloseIdleConnections()
	response, err := client.Get(must.Get(w.CLI.Get(w.name))(w.t).Service("web").URL)
	must.Do(w.t, err)
	defer response.Body.Close()
	return strings.Join(strings.Fields(string(must.Get(io.ReadAll(response.Body))(w.t))), " ")
}

func TestContainerLifeCycle(t *testing.T) {
	t.Parallel()
	w := newSite(t).workload(t, "cycle").apply(server("one", "64Mi"))
	w.awaitPhase("Ready")
	w.await("the page", "one", w.page)
	first, agent := w.id("workload"), w.id("warren-agent")
	rigtest.Expect(t, "the log", w.warren("logs"), "run 1\n")

	w.warren("restart")
	w.await("the page after a restart", "one one", w.page)
	rigtest.Expect(t, "the log after a restart", w.warren("logs"), "run 2\n")
	rigtest.Expect(t, "the previous log", w.warren("logs", "--previous"), "run 1\n")

	w.awaitPhase("Ready")
	w.warren("sleep")
	w.awaitState("workload", "paused")
	rigtest.Expect(t, "the state of a frozen workload's agent", w.inspect("warren-agent", "{{.State.Status}}"), "running")
	rigtest.Expect(t, "the page after a freeze", w.page(), "one one")

	w.apply(server("two", "64Mi") + ", sleepMode: stop")
	w.expectIn("UpToDate", w.awaitCondition("UpToDate", "RebuildNeeded"), "--rebuild")
	w.awaitPhase("Ready")
	w.warren("sleep")
	w.awaitState("warren-agent", "exited")
	rigtest.Expect(t, "the page after a stop", w.page(), "one one one")
	rigtest.Expect(t, "the container before the rebuild", w.id("workload"), first)

	w.warren("restart", "--rebuild")
	w.await("the page after a rebuild", "one one one two", w.page)
	w.awaitCondition("UpToDate", "")
	rigtest.Expect(t, "the log of the new container", w.warren("logs"), "run 1\n")
	rigtest.Expect(t, "the agent's container after a rebuild", w.id("warren-agent"), agent)

	deleted := must.Get(w.CLI.Run("delete", w.name))(t)
	w.expectIn("the output of delete", deleted.Stdout+deleted.Stderr, "warren-cycle-data-")
	left := func() string {
		return fmt.Sprint(len(w.objects("ps", "-a")), len(w.objects("network", "ls")), len(w.objects("volume", "ls")))
	}
	w.await("the number of containers, networks and volumes", "0 0 1", left)
	w.apply(server("three", "64Mi")).awaitPhase("Ready")
	w.await("the page on the retained volume", "one one one two three", w.page)
	w.warren("delete", "--volumes")
	w.await("the number of containers, networks and volumes", "0 0 0", left)
}

func TestPodTemplate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	hostDir := must.Get(os.MkdirTemp(s.rig.Dir, ""))(t)
	must.Do(t, os.Chmod(hostDir, 0o755))                                                     //nolint:gosec // A container reads it.
	must.Do(t, os.WriteFile(filepath.Join(hostDir, "file"), []byte("from the host"), 0o644)) //nolint:gosec // So it does.
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
	spec := `storage: [{name: db, size: 1Gi}],
		workloadContainer: {image: IMAGE, command: [sh, -c, 'cp /tools/tool /tmp/seen; WAITS'], workingDir: /tools,
		  volumeMounts: [{name: tools, mountPath: /tools}, {name: ram, mountPath: /ram}, {name: host, mountPath: /host, readOnly: true}]},
		podTemplate: {spec: {
		  securityContext: {runAsUser: 1234, runAsGroup: 55, fsGroup: 77}, hostAliases: [{ip: 127.0.0.1, hostnames: [db]}],
		  volumes: [{name: tools, emptyDir: {}}, {name: ram, emptyDir: {medium: Memory, sizeLimit: 1Mi}}, {name: host, hostPath: {path: ` + hostDir + `}}],
		  initContainers: [{name: fetch, image: IMAGE, command: [sh, -c, 'sleep 0.5; echo fetched >>/out/tool; echo kept >/ram/note'], volumeMounts: [{name: tools, mountPath: /out}, {name: ram, mountPath: /ram}]}],
		  containers: [{name: db, image: IMAGE, command: [sh, -c, 'echo rows >/db/index.html; echo serving; httpd -p 5432 -h /db; WAITS'], volumeMounts: [{name: db, mountPath: /db}]}]}}`
	w := s.workload(t, "parts").apply(spec)
	w.awaitPhase("Ready")
	w.awaitOutput("workload", `cat /tmp/seen; wget -qO- http://db:5432; hostname; pwd; id -u; id -g; stat -c %g tool; cat /ram/note /host/file`,
		"fetched\nrows\nparts\n/tools\n1234\n55\n77\nkept\nfrom the host")
	rigtest.Expect(t, "what cannot be written", w.sh(`echo >/ram/small; for f in /host/new /opt/warren/new /etc/warren/ssh/new; do touch $f 2>/dev/null || echo no; done
		head -c 2000000 /dev/zero >/ram/large 2>/dev/null || echo full`), "no\nno\nno\nfull")
	rigtest.Expect(t, "the capabilities", w.sh("grep CapBnd /proc/1/status | cut -f2"), "00000000a00405fb")
	rigtest.Expect(t, "the limits", w.inspect("db", "{{.HostConfig.Memory}} {{.HostConfig.CpuQuota}} {{.HostConfig.PidsLimit}}"), "8589934592 400000 8192")
	rigtest.Expect(t, "a sidecar's log", w.warren("logs", "-c", "db"), "serving\n")

	started := w.inspect("workload", "{{.State.StartedAt}}")
	w.apply(spec + ", sshPublicKeys: [" + key + "]")
	w.awaitOutput("workload", "cd /etc/warren/ssh; cat authorized_keys; stat -c '%u %a' . authorized_keys", key+"\n0 755\n0 644")
	must.Get(eng.Output("kill", w.id("db")))(t)
	w.awaitOutput("workload", "wget -qO- http://db:5432", "rows")
	rigtest.Expect(t, "the workload's start after a new key and a sidecar's end", w.inspect("workload", "{{.State.StartedAt}}"), started)

	// The others lose their network with the agent, so all start again.
	must.Get(eng.Output("kill", w.id("warren-agent")))(t)
	w.awaitOutput("workload", "cat /tmp/seen; wget -qO- http://db:5432; ls /sys/class/net | grep eth", "fetched\nfetched\nrows\neth0")

	w.sh("touch /ram/old")
	w.warren("restart", "--rebuild")
	w.awaitOutput("workload", "cat /tmp/seen; ls /ram", "fetched\nnote")
}

func TestBusyWorkloadCannotReadTheToken(t *testing.T) {
	t.Parallel()
	const spec = `busyAbove: 5m,
		workloadContainer: {image: IMAGE, command: [sh, -c, '(while [ ! -e /tmp/rest ]; do :; done) & WAITS'], resources: {limits: {cpu: 100m}}}`
	w := newSite(t).workload(t, "busy").apply(spec)
	w.awaitPhase("Ready")
	w.expectIn("the workload's view", w.sh(`ps; for p in /proc/[0-9]*; do cat $p/root/token || true; done 2>&1`), "/warren-agent", "/proc/1/root/token': Permission denied")
	if out := w.sh(`cat /proc/[0-9]*/root/token /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>&1 || true`); strings.Contains(out, "wra_") {
		t.Error("the workload can read the agent's token")
	}
	w.sh(`/opt/warren/warren-agent hold -- true`)

	w.sleepsOnlyAtRest(spec)
}

func TestBusyWorkspaceSharesNoProcesses(t *testing.T) {
	t.Parallel()
	const spec = `busyAbove: 30m, setup: {}, workloadContainer: {image: IMAGE, resources: {limits: {cpu: 250m}}}`
	w := newSite(t).workload(t, "measured").apply(spec)
	w.awaitPhase("Ready")
	run := w.run()
	if processes := w.sh("ps"); strings.Contains(processes, "warren-agent") {
		t.Errorf("the workload sees its agent:\n%s", processes)
	}
	w.sh("kill -9 -1; (while [ ! -e /tmp/rest ]; do :; done) >/dev/null 2>&1 &")
	w.sleepsOnlyAtRest(spec)
	rigtest.Expect(t, "the container", w.run(), strings.Replace(run, "running", "paused", 1))
}

// sleepsOnlyAtRest gives a ttl to a workload that computes until there is a file /tmp/rest.
func (w workload) sleepsOnlyAtRest(spec string) {
	t := w.t
	t.Helper()
	w.apply(spec + ", ttl: 2")
	must.Get(w.WaitStatus(w.name, func(a rig.RDEAgent) bool {
		if a.Status.Phase == "Sleeping" { // It had been idle before anything was measured.
			w.warren("wake")
		}
		idle := a.Condition("IdleSleep")
		return strings.Contains(idle.Message, "processor use") && idle.Reason != "Unmeasured"
	}))(t)
	_, _ = w.try("workload", "touch /tmp/rest") // The freeze may overtake its end.
	w.awaitState("workload", "paused")
}

func TestContainerFailures(t *testing.T) {
	t.Parallel()
	w := newSite(t).workload(t, "broken")
	err := w.CLI.Apply(w.manifest(`workloadContainer: {image: IMAGE, readinessProbe: {tcpSocket: {port: 1}}}`))
	w.expectIn("the refusal", fmt.Sprint(err), "spec.workloadContainer.readinessProbe")

	w.apply(`workloadContainer: {image: "` + engine.Registry + `/missing:1"}`)
	w.expectIn("PodReady", w.awaitCondition("PodReady", "ImagePullFailed"), "missing:1")
	// A container that has never run holds nothing, so the next two changes need no rebuild.
	w.apply(`workloadContainer: {image: IMAGE, command: [/no/such/program]}`)
	w.expectIn("PodReady", w.awaitCondition("PodReady", "ContainerError"), "/no/such/program")
	_, err = w.CLI.Output("restart", w.name)
	w.expectIn("a restart that does not help", fmt.Sprint(err), "/no/such/program")
	w.apply(`workloadContainer: {image: IMAGE, command: [sh, -c, '[ -e /opt/warren/warren-workspace ] && echo oops; exit 3']}`)
	w.expectIn("PodReady", w.awaitCondition("PodReady", "CrashLoop"), "status 3")
	w.expectIn("the previous log", w.warren("logs", "--previous"), "oops")
}

func TestRunningContainerIsKept(t *testing.T) {
	t.Parallel()
	w := newSite(t).workload(t, "kept").apply(server("one", "64Mi"))
	w.awaitPhase("Ready")
	started := w.inspect("workload", "{{.State.StartedAt}}")

	w.apply(server("one", "96Mi"))
	eventually(t, func() error {
		limit, waiting := w.inspect("workload", "{{.HostConfig.Memory}}"), must.Get(w.CLI.Get(w.name))(t).Condition("UpToDate").Message
		// Only newer versions of Podman can change a limit.
		if limit != "100663296" && (eng.Kind != engine.Podman || !strings.Contains(waiting, "limits")) {
			return fmt.Errorf("the memory limit is %s, and UpToDate says %q", limit, waiting)
		}
		return nil
	})

	// Another installation on the engine leaves this one's containers alone.
	newSite(t)
	must.Do(t, w.Stop(syscall.SIGTERM))
	must.Do(t, w.Start())
	w.await("the page after the server's restart", "one", w.page)

	token := func() string { return must.Get(eng.Output("cp", w.id("warren-agent")+":/token", "-"))(t) }
	old := token()
	old = regexp.MustCompile(`wra_[0-9a-f]{64}`).FindString(old)
	revoke := w.CLI.Command("token", "revoke", "-")
	revoke.Stdin = old
	must.Get(w.rig.Output(revoke))(t)
	w.await("whether the agent has the revoked token", "false", func() string { return fmt.Sprint(strings.Contains(token(), old)) })
	w.await("the page with a new token", "one", w.page)

	w.apply(strings.Replace(server("one", "96Mi"), "IMAGE", `"`+engine.Registry+`/missing:1"`, 1))
	_, _ = w.CLI.Run("restart", w.name, "--rebuild") // It may or may not wait for the failure.
	w.awaitCondition("PodReady", "ImagePullFailed")
	rigtest.Expect(t, "the container's start", w.inspect("workload", "{{.State.StartedAt}} {{.State.Status}}"), started+" running")
}

func TestUpgradeKeepsTheContainer(t *testing.T) {
	t.Parallel()
	w := newSite(t).workload(t, "upgraded").apply(server("one", "64Mi"))
	w.awaitPhase("Ready")
	newer := engine.Registry + "/warren:newer"
	own := w.inspect("warren-agent", `{{index .Config.Labels "frp.byai.io/programs"}}`)
	must.Do(t, eng.Build(newer, "FROM "+engine.BusyBox+"\nCOPY --from="+own+" /warren-* /\nRUN echo newer >>/warren-agent", nil))

	must.Do(t, w.Stop(syscall.SIGTERM))
	w.Command.Args = append(w.Command.Args, "--agent-image", newer)
	must.Do(t, w.Start())
	w.await("the page after the upgrade", "one", w.page)
	w.warren("restart")
	w.awaitOutput("workload", "wc -l </tmp/runs; tail -c 6 /opt/warren/warren-agent", "2\nnewer")
	w.awaitPhase("Ready")
}

func TestOthersVolumeIsNeitherUsedNorDeleted(t *testing.T) {
	dockerOnly(t)
	t.Parallel()
	const spec = `storage: [{name: data, size: 1Gi, mountPath: /data, reclaimPolicy: Delete}], workloadContainer: {image: IMAGE, command: [sh, -c, 'WAITS']}`
	w := newSite(t).workload(t, "squatted").apply(spec)
	w.awaitPhase("Ready")
	name := w.objects("volume", "ls", "--filter", "label=frp.byai.io/name=data")[0]
	volumes := func() string { return fmt.Sprint(w.objects("volume", "ls")) }
	w.warren("delete")
	w.await("the volumes", "[]", volumes)

	must.Get(eng.Output("volume", "create", name))(t)
	w.expectIn("PodReady", w.apply(spec).awaitCondition("PodReady", "NotOwned"), name)
	w.warren("delete", "--volumes")
	w.await("the volumes", "[]", volumes)
	must.Get(eng.Output("volume", "rm", name))(t)
}
