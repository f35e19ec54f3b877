//go:build linux

package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/warren-rde/warren/internal/setup"
	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// server returns the ID of the process that serves SSH.
func (b *box) server() int {
	b.t.Helper()
	return must.Get(strconv.Atoi(b.sh("echo $PPID")))(b.t)
}

func awaitGone(t *testing.T, pid string) {
	t.Helper()
	must.Await(t, "the process "+pid+" to go", func() bool {
		_, err := os.Stat("/proc/" + pid + "/stat")
		return err != nil
	})
}

func TestCrashAndStop(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.env = []string{setup.MetadataVariable + `={"postStartCommand": "echo start >>~/started"}`}
	// The process fails at its first start.
	b.config.Processes = []setup.Process{{Name: "ide", Command: []string{"sh", "-c", `[ -e ~/tried ] || { >~/tried; exit 3; }; echo $$ >>~/pids; echo serving; exec sleep 600`}}}
	b.expect(b.start(), setup.Done, "")
	must.Do(t, b.process.WaitLog("[ide] serving"))
	contains(t, "the log", b.process.Log(), "ide ended with status 3; starting it again")
	first := b.read(".home/pids")

	must.Do(t, syscall.Kill(b.server(), syscall.SIGKILL))
	awaitGone(t, first)
	must.Await(t, "the process to run again", func() bool { return len(strings.Fields(b.read(".home/pids"))) == 2 })
	b.awaitDone()
	rigtest.Expect(t, "postStartCommand's runs", b.read(".home/started"), "start")

	b.sh(`sh -c 'trap "echo ended >~/daemon; exit" TERM; echo running >~/daemon; while sleep 0.05; do :; done' >/dev/null 2>&1 &`)
	b.awaitFile(".home/daemon", "running")
	b.stop()
	rigtest.Expect(t, "a session's daemon", b.read(".home/daemon"), "ended")
}

func TestDetach(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	command := b.command("--detach", "--", "sh", "-c", `echo "entry point $$"; exec sleep 600`)
	command.Env = append(command.Env, setup.ConfigVariable+"=", "GREETING=hello")
	entrypoint := must.Get(b.rig.Start(command))(t)
	must.Do(t, entrypoint.WaitLog(fmt.Sprint("entry point ", entrypoint.PID())))
	supervisor := must.Get(strconv.Atoi(b.sh(`cut -d ' ' -f 4 /proc/$PPID/stat`)))(t)
	t.Cleanup(func() { must.Do(t, syscall.Kill(supervisor, syscall.SIGTERM)) })
	rigtest.Expect(t, "the session", b.sh("echo $GREETING"), "hello")
	if open := b.sh("ls -l /proc/$$/fd"); strings.Contains(open, "memfd:warren") || strings.Contains(open, filepath.Dir(b.program)) {
		t.Errorf("a session has the daemon's files:\n%s", open)
	}
	if status := b.state().Setup; status != nil {
		t.Errorf("without a setup, the status is %+v", status)
	}

	// A second daemon would keep the output open, and the call would not return.
	rigtest.Expect(t, "the second call", must.Get(b.rig.Output(b.command("--detach", "--", "echo", "again")))(t), "again\n")

	must.Do(t, syscall.Kill(b.server(), syscall.SIGKILL))
	must.Do(t, entrypoint.WaitLog("starting it again"))
	rigtest.Eventually(t, func() error {
		_, err := b.rig.Output(b.ssh("true"))
		return err
	})
}
