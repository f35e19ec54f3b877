package supervise

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/warren-rde/warren/agent/internal/proc"
	"github.com/warren-rde/warren/test/must"
)

func stopped(pid int) bool {
	p, err := proc.Read(pid)
	return err == nil && p.Stopped
}

// awaitDaemon returns a process that no Stop ends, and ends it with the test.
func awaitDaemon(t *testing.T, file string) int {
	t.Helper()
	pid := awaitNumber(t, file)
	t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGKILL) })
	return pid
}

const startDaemon = `(setsid sh -c 'echo $$ >daemon; exec sleep 600' &); `

func TestPauseReachesDaemonsAndLeavesStoppedJobsStopped(t *testing.T) {
	p := start(t, startDaemon+`sleep 600 & kill -STOP $!; echo $! >job; while :; do sleep 0 & wait $!; done`)
	daemon, job := awaitDaemon(t, "daemon"), awaitNumber(t, "job")
	must.Await(t, "the job to stop", func() bool { return stopped(job) })
	for range 20 {
		paused := must.Get(Pause())(t)
		must.Await(t, "all to have stopped", func() bool {
			return !slices.ContainsFunc(must.Get(Descendants())(t), func(p proc.Process) bool { return !p.Stopped && !p.Blocked })
		})
		if !stopped(daemon) || len(paused.Running) > 0 {
			t.Errorf("the daemon runs, or these do: %+v", paused.Running)
		}
		paused.Resume()
		if stopped(p.PID()) || stopped(daemon) || !stopped(job) {
			t.Fatalf("stopped after Resume: the command %v, the daemon %v, the job %v", stopped(p.PID()), stopped(daemon), stopped(job))
		}
	}
}

func TestPauseLeavesADebuggedProcessAlone(t *testing.T) {
	start(t, `sleep 600 & echo $! >child; wait`)
	child := awaitNumber(t, "child")
	runtime.LockOSThread() // The thread is the tracer, and lets go by ending with the test.
	const seize = 0x4206
	if _, _, errno := syscall.Syscall6(syscall.SYS_PTRACE, seize, uintptr(child), 0, 0, 0, 0); errno != 0 {
		t.Skip("cannot trace a process:", errno)
	}
	paused := must.Get(Pause())(t)
	defer paused.Resume()
	if len(paused.Running) != 1 || paused.Running[0].PID != child || stopped(child) {
		t.Errorf("these run on: %+v; want only %d", paused.Running, child)
	}
}

func TestAgentKilledInAPause(t *testing.T) {
	t.Chdir(t.TempDir())
	agent := exec.Command(must.Get(os.Executable())(t), "agent", startDaemon+`echo $$ >command; sleep 600`)
	must.Do(t, agent.Start())
	daemon, command := awaitDaemon(t, "daemon"), awaitNumber(t, "command")
	awaitNumber(t, "started")
	must.Do(t, agent.Process.Signal(syscall.SIGUSR1))
	must.Await(t, "the pause", func() bool { return stopped(daemon) })
	must.Do(t, agent.Process.Kill())
	_ = agent.Wait()
	must.Await(t, "the daemon to run, and the command to end", func() bool { return alive(daemon) && !stopped(daemon) && !alive(command) })
}

// The test's own clean pages stand in for swap, which a test must not turn on.
func TestPageOut(t *testing.T) {
	const size = 8 << 20
	file := must.Get(os.CreateTemp(t.TempDir(), ""))(t)
	defer file.Close()
	must.Get(file.Write(make([]byte, size)))(t)
	must.Do(t, file.Sync())
	var fs syscall.Statfs_t
	if must.Do(t, syscall.Statfs(file.Name(), &fs)); fs.Type == 0x01021994 {
		t.Skip("tmpfs has nowhere but swap to page out to")
	}
	data := must.Get(syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE))(t)
	defer func() { _ = syscall.Munmap(data) }()
	resident := func() uint64 { return must.Get(must.Get(procfs.Self())(t).NewStatus())(t).RssFile }
	if slices.Max(data) != 0 {
		t.Fatal("the file is not empty")
	}
	before := resident()
	if err := pageOut(t.Context(), must.Get(proc.Read(os.Getpid()))(t)); errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.ENOSYS) {
		t.Skip("this kernel or user has no process_madvise:", err)
	}
	if after := resident(); after > before-size/2 {
		t.Errorf("%d bytes of files are resident, and %d were before", after, before)
	}
}
