package supervise

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/agent/internal/proc"
	"github.com/warren-rde/warren/test/must"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "agent" {
		p, err := Start([]string{"sh", "-c", os.Args[2]}, nil)
		if err != nil {
			panic(err)
		}
		pause := make(chan os.Signal, 1)
		signal.Notify(pause, syscall.SIGUSR1)
		if err := os.WriteFile("started", []byte("1\n"), 0o600); err != nil {
			panic(err)
		}
		select {
		case <-pause:
			paused := must.Value(Pause())
			defer paused.Resume()
		case <-p.Done():
		}
		<-p.Done()
		return
	}
	m.Run()
}

// start runs script in a directory of the test's own.
func start(t *testing.T, script string, env ...string) *Process {
	t.Helper()
	t.Chdir(t.TempDir())
	p, err := Start([]string{"sh", "-c", script}, env)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Stop(0) })
	return p
}

// awaitNumber waits for a script to write a line to file.
func awaitNumber(t *testing.T, file string) (n int) {
	t.Helper()
	must.Await(t, file, func() bool {
		text, _ := os.ReadFile(file)
		_, err := fmt.Sscanln(string(text), &n)
		return err == nil
	})
	return n
}

func alive(pid int) bool {
	p, err := proc.Read(pid)
	return err == nil && !p.Zombie
}

func awaitReaped(t *testing.T, pid int) {
	t.Helper()
	must.Await(t, "a zombie to be reaped", func() bool { return syscall.Kill(pid, 0) != nil })
}

func wantOutcome(t *testing.T, p *Process, want string) {
	t.Helper()
	must.Await(t, "the end", func() bool { return p.Outcome() != "running" })
	if got := p.Outcome(); got != want {
		t.Errorf("outcome %q, want %q", got, want)
	}
}

func TestCannotRun(t *testing.T) {
	dir := t.TempDir()
	text, script := filepath.Join(dir, "text"), filepath.Join(dir, "script")
	for path, mode := range map[string]os.FileMode{text: 0o600, script: 0o700} {
		if err := os.WriteFile(path, []byte("#!/no/such/python\n"), mode); err != nil {
			t.Fatal(err)
		}
	}
	for program, want := range map[string]string{
		"": "is empty", "no-such-program": "not found in $PATH", "jupyter lab": "separate words",
		dir: "is a directory", text: "permission denied", script: "interpreter is missing",
	} {
		if _, err := Start([]string{program}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", program, err, want)
		}
	}
}

func TestEnvironmentAndInput(t *testing.T) {
	t.Setenv("WARREN_TOKEN", "secret")
	t.Setenv("WARREN_TOKEN_FILE", "secret")
	t.Setenv("KEPT", "a")
	p := start(t, `[ "$KEPT$EXTRA$WARREN_TOKEN$WARREN_TOKEN_FILE" = ab ] && ! read -r _ && exit 7`, "EXTRA=b")
	wantOutcome(t, p, "exit status 7")
}

func TestStopLetsAStoppedProcessCleanUp(t *testing.T) {
	p := start(t, `trap 'exit 3' TERM; kill -STOP $$; sleep 600`)
	must.Await(t, "it to stop", func() bool {
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID()) + "/stat")
		return strings.Contains(string(stat), ") T ")
	})
	p.Stop(time.Minute)
	p.Stop(0)
	wantOutcome(t, p, "exit status 3")
}

func TestStopKillsWhatIgnoresIt(t *testing.T) {
	p := start(t, `trap '' TERM; sleep 600 & echo $! >child; wait`)
	child := awaitNumber(t, "child")
	p.Stop(10 * time.Millisecond)
	if alive(child) {
		t.Error("the child outlived Stop")
	}
	wantOutcome(t, p, "signal: killed")
}

func TestLauncher(t *testing.T) {
	// The daemon is the last of a chain of processes that fork and exit.
	p := start(t, `f() { if [ $1 = 0 ]; then sleep 600 & echo $! >daemon; else f $(($1-1)) & fi; }; f 100`)
	daemon := awaitNumber(t, "daemon")
	select {
	case <-p.Done():
		t.Fatal("done while the daemon runs")
	case <-time.After(4 * pollInterval):
	}
	if leader, err := proc.Read(p.PID()); err != nil || !leader.Zombie {
		t.Errorf("the leader does not reserve the group's ID: %+v, %v", leader, err)
	}
	p.Stop(time.Minute)
	if alive(daemon) {
		t.Error("the daemon outlived Stop")
	}
	wantOutcome(t, p, "exit status 0")
	awaitReaped(t, daemon)
}

func TestOtherSessionIsAdoptedAndLeftAlone(t *testing.T) {
	p := start(t, `setsid sh -c 'echo $$ >daemon; exec sleep 600' & sleep 600`)
	daemon := awaitNumber(t, "daemon")
	p.Stop(time.Minute)
	if got, err := proc.Read(daemon); err != nil || got.Zombie || got.Parent != os.Getpid() {
		t.Fatalf("got %+v, %v, want a live child", got, err)
	}
	if err := syscall.Kill(daemon, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	awaitReaped(t, daemon)
}

func TestAgentKilled(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	agent := exec.Command(self, "agent", `trap 'echo 1 >saved; exit' TERM
		sh -c 'echo $$ >child; exec sleep 600' & wait`)
	if err := agent.Start(); err != nil {
		t.Fatal(err)
	}
	awaitNumber(t, "started")
	child := awaitNumber(t, "child")
	if err := agent.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = agent.Wait()
	awaitNumber(t, "saved")
	must.Await(t, "the group to end", func() bool { return !alive(child) })
}

func TestWatchdogKillsWhatIgnoresItAfterFiveSeconds(t *testing.T) {
	p := start(t, `trap '' TERM; sleep 600 & echo $! >child; wait`)
	child := awaitNumber(t, "child")
	// This sleep reports each wait and returns. The end of the input is the agent's death.
	watchdog := exec.Command("/bin/sh", "-c", `sleep() { printf '%s ' "$1"; }; `+watchdogScript)
	watchdog.Stdin = strings.NewReader(fmt.Sprintln(p.PID()))
	if waits, err := watchdog.Output(); string(waits) != "1 1 1 1 1 " || err != nil {
		t.Errorf("the watchdog waited for %q seconds, and ended with %v", waits, err)
	}
	wantOutcome(t, p, "signal: killed")
	if alive(child) {
		t.Error("the child outlived the watchdog")
	}
}
