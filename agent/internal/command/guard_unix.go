//go:build unix

package command

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// guardScript reads a group's ID, and ends that group when its input ends.
const guardScript = `trap '' HUP INT TERM
read -r group || exit
read -r _
kill -s TERM -- "-$group" && kill -s CONT -- "-$group" || exit
for _ in 1 2 3 4 5; do sleep 1; kill -s 0 -- "-$group" || exit; done
kill -s KILL -- "-$group"`

// A guard ends a group if the agent dies without doing so. Linux's signal on a
// parent's death would reach only the leader, and macOS has none.
//
// A system with no shell gets a nil guard, which does nothing. That is a
// container, whose end takes the group with it.
type guard struct {
	shell *exec.Cmd
	input io.Writer
}

func startGuard() (*guard, error) {
	shell := exec.Command("/bin/sh", "-c", guardScript, "warren-guard")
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
	return &guard{shell: shell, input: input}, nil
}

func (g *guard) watch(group int) {
	if g != nil {
		fmt.Fprintln(g.input, group)
	}
}

func (g *guard) dismiss() {
	if g != nil {
		_ = g.shell.Process.Kill() // It fails only if the shell has ended.
		waitChild(g.shell)
	}
}
