//go:build linux

package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// drainTimeout is how long a command's output may go on after it has ended, before the setup moves on.
const drainTimeout = 200 * time.Millisecond

// A command is run with no input, and with its output in the log.
type command struct {
	// name goes before each line of output, if it is set.
	name string
	args []string
	env  map[string]string
	dir  string
	// user is nil for the user of this process.
	user *syscall.Credential
}

// run returns when the command has ended. What it has left in the background runs on, and is still logged.
func (w *workspace) run(ctx context.Context, c command) error {
	if len(c.args) == 0 {
		return nil
	}
	path, err := lookPath(c.args[0], c.env["PATH"])
	if err != nil {
		return err
	}
	from, to, err := os.Pipe()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, path, c.args[1:]...)
	cmd.Args[0], cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = c.args[0], append(toList(c.env), "PWD="+c.dir), c.dir, to, to
	// Should this process crash, its successor runs the command again.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM, Credential: c.user}
	cmd.Cancel, cmd.WaitDelay = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }, 2*time.Second
	err = cmd.Start()
	to.Close()

	drained := make(chan struct{})
	go func() {
		defer close(drained)
		defer from.Close()
		out := w.log.Writer(c.name, nil)
		defer out.Flush()
		_, _ = io.Copy(out, from)
	}()
	if err != nil {
		return err
	}
	err = cmd.Wait()
	select {
	case <-drained:
	case <-time.After(drainTimeout):
	}
	return err
}

// lookPath searches the command's own PATH, where exec.LookPath would search this process's.
func lookPath(program, path string) (string, error) {
	if strings.Contains(program, "/") {
		return program, nil
	}
	for _, dir := range filepath.SplitList(path) {
		if candidate := filepath.Join(dir, program); filepath.IsAbs(dir) && unix.Access(candidate, unix.X_OK) == nil && !isDir(candidate) {
			return candidate, nil
		}
	}
	return "", fmt.Errorf("there is no program %q on PATH", program)
}

// failure words the error of run.
func failure(what string, err error) error {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return fmt.Errorf("%s ended with status %d", what, exit.ExitCode())
	} else if ok {
		return fmt.Errorf("%s was killed (%w)", what, err)
	} else if err != nil {
		return fmt.Errorf("%s could not be run: %w", what, err)
	}
	return nil
}
