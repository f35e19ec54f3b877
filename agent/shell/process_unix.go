//go:build unix

package shell

import (
	_ "embed"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

//go:embed login.sh
var loginScript string

// newCommand gives each process a session of its own, which keeps it from the server's terminal
// and lets a signal reach its children too.
func newCommand(env Environment, args ...string) *exec.Cmd {
	return &exec.Cmd{Path: env.lookup("SHELL"), Args: args, Env: env.Variables, Dir: env.Dir, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
}

func shellCommand(env Environment, command string) *exec.Cmd {
	return newCommand(env, filepath.Base(env.lookup("SHELL")), "-c", command)
}

// loginShell returns the user's shell as a login starts it. The /etc/profile of Debian and Alpine
// overwrites PATH, so the shells that read that file run login.sh in its place.
func loginShell(env Environment, interactive bool) (*exec.Cmd, error) {
	name := filepath.Base(env.lookup("SHELL"))
	_, errProc := os.Stat("/proc/self/fd")
	switch {
	case errProc != nil || !slices.Contains([]string{"bash", "sh", "dash", "ash"}, name):
		return newCommand(env, "-"+name), nil
	case !interactive:
		return newCommand(env, name, "-c", loginScript+`exec "$0"`, env.lookup("SHELL")), nil
	}

	// An interactive shell reads the file that ENV names. A pipe needs no writable directory.
	cmd, script := newCommand(env, name), "exec 3<&-\nENV=$WARREN_ENV\nunset WARREN_ENV\n[ -n \"$ENV\" ] || unset ENV\n"
	if name == "bash" {
		// In POSIX mode bash reads only that file, even as a login shell.
		cmd.Args = []string{"-bash", "--posix"}
		script += "set +o posix\nshopt -u inherit_errexit 2>/dev/null\n[ \"$HISTFILE\" != ~/.sh_history ] || HISTFILE=~/.bash_history\n" + loginScript
	} else {
		script += loginScript + "if [ -r \"${ENV-}\" ]; then . \"$ENV\"; fi\n"
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	if _, err := w.WriteString(script); err != nil { // It is less than any pipe holds.
		r.Close()
		return nil, err
	}
	cmd.ExtraFiles = []*os.File{r}
	cmd.Env = append(cmd.Env, "WARREN_ENV="+env.lookup("ENV"), "ENV=/proc/self/fd/3")
	return cmd, nil
}

// restoreSignals keeps sessions from inheriting that a signal is ignored, as it is under nohup.
// This process still takes no notice of it.
func restoreSignals() {
	for _, s := range []os.Signal{unix.SIGHUP, unix.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
}

func sendSignal(process *os.Process, name string) {
	// Once the process has been reaped, its number may be another's.
	if number := unix.SignalNum("SIG" + name); number != 0 && process.Signal(syscall.Signal(0)) == nil {
		_ = unix.Kill(-process.Pid, number)
	}
}

// exitOf returns the exit status, and the name of the signal that ended the process if there is one.
func exitOf(state *os.ProcessState) (status int, signal string, dumped bool) {
	wait := state.Sys().(syscall.WaitStatus)
	if !wait.Signaled() {
		return wait.ExitStatus(), "", false
	}
	return 128 + int(wait.Signal()), strings.TrimPrefix(unix.SignalName(wait.Signal()), "SIG"), wait.CoreDump()
}
