package shell

import (
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
)

func newCommand(env Environment, args string) *exec.Cmd {
	path := cmp.Or(env.lookup("ComSpec"), `C:\Windows\System32\cmd.exe`)
	// cmd.exe parses its command line by rules of its own.
	return &exec.Cmd{Path: path, Env: env.Variables, Dir: env.Dir, SysProcAttr: &syscall.SysProcAttr{CmdLine: `"` + path + `"` + args}}
}

func shellCommand(env Environment, command string) *exec.Cmd {
	return newCommand(env, ` /s /c "`+command+`"`)
}

func loginShell(env Environment, _ bool) (*exec.Cmd, error) { return newCommand(env, ""), nil }

func restoreSignals() {}

// sendSignal ends the process for the signals that usually do. Windows has no others.
func sendSignal(process *os.Process, name string) {
	switch name {
	case "HUP", "INT", "KILL", "QUIT", "TERM":
		_ = process.Kill()
	}
}

func exitOf(state *os.ProcessState) (status int, signal string, dumped bool) {
	return state.ExitCode(), "", false
}

// A terminal cannot be opened on Windows, so its methods are never called.
type terminal struct{ io.Writer }

func openTerminal(windowSize, []byte) (*terminal, error) {
	return nil, errors.New("on Windows, Warren runs only commands, SFTP and forwarding")
}

func (*terminal) name() string                                 { return "" }
func (*terminal) resize(windowSize) error                      { return errors.ErrUnsupported }
func (*terminal) start(*exec.Cmd, func(*exec.Cmd) error) error { return errors.ErrUnsupported }
func (*terminal) copyOutput(io.Writer)                         {}
func (*terminal) finishOutput()                                {}
func (*terminal) hangUp()                                      {}
