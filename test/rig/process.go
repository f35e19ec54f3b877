package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// ErrExited means that a process ended while it was being waited on to do
// something else. Poll does not retry it.
var ErrExited = errors.New("exited")

// A Host is where a program runs. The zero Host is this machine's 127.0.0.1.
type Host struct {
	// IP is the address that servers bind. The caller must be able to reach it.
	IP string
	// Prefix goes before each command, for example: ip netns exec NAME.
	// It must exec the command, so that signals reach the program itself.
	Prefix []string
}

func (h Host) ip() string { return cmp.Or(h.IP, "127.0.0.1") }

// A Command is a program to run.
type Command struct {
	Host Host
	// Program is one of Warren's, or else a path or a name on PATH.
	Program string
	Args    []string
	// Env is added to an environment without Warren's or proxy variables.
	Env   []string
	Stdin string
	// Input and Output, if set, are the standard input and output of a program that Start runs.
	Input, Output *os.File
	// Dir is the working directory, by default the rig's.
	Dir string
}

// Cmd prepares c for a caller that needs its pipes. The caller must wait for it.
func (r *Rig) Cmd(ctx context.Context, c Command) *exec.Cmd {
	program := c.Program
	if slices.Contains([]string{"warrend", "warren", "warren-agent", "warren-workspace"}, program) {
		program = filepath.Join(r.Bin, program)
	}
	argv := slices.Concat(c.Host.Prefix, []string{program}, c.Args)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = cmp.Or(c.Dir, r.Dir)
	// By default a program with the race detector lingers a second at exit.
	// No server looks for the machine's container engine: a test that wants one passes --runtime and its own.
	defaults := []string{"HOME=" + r.Dir, "GORACE=atexit_sleep_ms=0", "WARREN_RUNTIME=none"}
	cmd.Env = slices.Concat(slices.DeleteFunc(os.Environ(), isOutsideSetting), defaults, c.Env)
	if c.Stdin != "" {
		cmd.Stdin = strings.NewReader(c.Stdin)
	}
	cmd.SysProcAttr = dieWithParent()
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// isOutsideSetting reports whether a variable could point a program at something that
// the rig did not set up.
func isOutsideSetting(variable string) bool {
	name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
	return strings.HasPrefix(name, "WARREN_") || strings.HasPrefix(name, "XDG_") || strings.HasPrefix(name, "DOCKER_") || strings.HasSuffix(name, "_PROXY") ||
		name == "SERVICES_CONFIG" || name == "SSH_AUTH_SOCK" || name == "NOTIFY_SOCKET"
}

// A Result is what a finished command left.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs c to its end. An exit code other than 0 is in the result and is not
// an error; a crash, or running for longer than Timeout, is.
func (r *Rig) Run(c Command) (Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	cmd := r.Cmd(ctx, c)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	result := Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	if result.Code < 0 {
		return result, fmt.Errorf("%s %q: %w\n%s", c.Program, c.Args, cmp.Or(ctx.Err(), err), result.Stderr)
	}
	return result, findCrash(c.Program, result.Stderr)
}

// Output runs c, which must succeed, and returns its standard output.
func (r *Rig) Output(c Command) (string, error) {
	result, err := r.Run(c)
	if err == nil && result.Code != 0 {
		err = fmt.Errorf("%s %q: exit code %d: %s", c.Program, c.Args, result.Code, result.Stderr)
	}
	return result.Stdout, err
}

// A Process is a program running in the background.
type Process struct {
	Name string

	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// Start runs c in the background until it is stopped or the rig is closed.
func (r *Rig) Start(c Command) (*Process, error) {
	log, err := os.CreateTemp(r.Dir, "*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{Name: filepath.Base(c.Program), cmd: r.Cmd(context.Background(), c), log: log.Name(), done: make(chan struct{})}
	if c.Program == "warrend" && len(c.Args) > 0 {
		p.Name += " " + c.Args[0] + " on " + c.Host.ip()
	}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	if c.Input != nil {
		p.cmd.Stdin = c.Input
	}
	if c.Output != nil {
		p.cmd.Stdout = c.Output
	}

	started := make(chan error)
	go func() {
		// The parent whose death kills the child is a thread, not a process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // Process.Wait reports the exit code.
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	r.Cleanup(p.Kill)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.processes = append(r.processes, p)
	return p, nil
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends the process a signal.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.done
}

// Wait returns the exit code once the process has ended, -1 for a signal.
func (p *Process) Wait() (int, error) {
	select {
	case <-p.done:
		return p.cmd.ProcessState.ExitCode(), nil
	case <-time.After(Timeout):
		return 0, fmt.Errorf("%s is still running after %v", p.Name, Timeout)
	}
}

// Stop signals a process that must still be running, and waits for it to end.
// After SIGTERM it must exit with 0.
func (p *Process) Stop(signal syscall.Signal) error {
	if err := errors.Join(p.Alive(), p.Signal(signal)); err != nil {
		return err
	}
	code, err := p.Wait()
	if err == nil && signal == syscall.SIGTERM && code != 0 {
		return fmt.Errorf("%s ended with code %d", p.Name, code)
	}
	return err
}

// Alive returns an ErrExited, with the end of the log, if the process has ended.
func (p *Process) Alive() error {
	select {
	case <-p.done:
		return fmt.Errorf("%s %w (%v):\n%s", p.Name, ErrExited, p.cmd.ProcessState, tail(p.Log(), 10))
	default:
		return nil
	}
}

// Log returns all that the process has written to either output.
func (p *Process) Log() string {
	data, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

// Lines returns the lines of the log that contain all of the given texts.
func (p *Process) Lines(texts ...string) []string {
	var lines []string
	for line := range strings.Lines(p.Log()) {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

// WaitLog waits for a line that contains all of the given texts.
func (p *Process) WaitLog(texts ...string) error {
	return Poll(Timeout, func() error {
		exited := p.Alive()
		if len(p.Lines(texts...)) > 0 {
			return nil
		}
		return errors.Join(fmt.Errorf("%s has logged no line with %q", p.Name, texts), exited)
	})
}
