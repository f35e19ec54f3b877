//go:build unix

package supervise

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

const watchdogName = "warren-guard"

// watchdogScript reads a group's ID, and ends that group when its input ends.
const watchdogScript = `trap '' HUP INT TERM
read -r group || exit
read -r _
kill -s TERM -- "-$group" && kill -s CONT -- "-$group" || exit
for _ in 1 2 3 4 5; do sleep 1; kill -s 0 -- "-$group" || exit; done
kill -s KILL -- "-$group"`

// A watchdog is a shell that ends a group, or ends a pause, if the agent dies without doing so.
// Linux's signal on a parent's death would reach only the group's leader, and macOS has no such signal.
//
// A system with no shell gets a nil watchdog, which does nothing. Such a system is a container,
// and the group ends when the container does.
type watchdog struct {
	shell *exec.Cmd
	input io.Writer
}

func startWatchdog(script string) (*watchdog, error) {
	shell := exec.Command("/bin/sh", "-c", script, watchdogName)
	shell.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // The agent's whole group may be killed.
	input, err := shell.StdinPipe()
	if err == nil {
		err = startChild(shell)
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("starting its guard: %w", err)
	}
	return &watchdog{shell: shell, input: input}, nil
}

func (w *watchdog) watch(id int) {
	if w != nil {
		fmt.Fprintln(w.input, id)
	}
}

func (w *watchdog) stop() {
	if w != nil {
		_ = w.shell.Process.Kill() // It fails only if the shell has ended.
		waitChild(w.shell)
	}
}
