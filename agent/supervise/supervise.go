// Package supervise starts and stops the workload's command, together with whatever
// that command starts in its process group. On Linux it can also pause all that the
// command has started, in any group.
package supervise

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

// pollInterval is how often a group that has outlived its leader is checked.
const pollInterval = 50 * time.Millisecond

// Check reports why argv cannot be run, as far as that shows without trying.
func Check(argv []string) error {
	if len(argv) == 0 || argv[0] == "" {
		return errors.New("the command after -- is empty")
	}
	_, err := exec.LookPath(argv[0])
	if err == nil {
		return nil
	}
	for errors.Unwrap(err) != nil { // The outer errors only repeat the name.
		err = errors.Unwrap(err)
	}
	if strings.Contains(argv[0], " ") {
		return fmt.Errorf("cannot run %q: %w; give the program and its arguments as separate words, or use sh -c", argv[0], err)
	}
	return fmt.Errorf("cannot run %q: %w", argv[0], err)
}

// A Process is one run of a command.
type Process struct {
	cmd       *exec.Cmd
	group     *group
	terminate sync.Once
	done      chan struct{}
}

// Start runs argv in a process group of its own. The command gets this process's output and no
// input. It gets this process's environment and extraEnv, but not the agent's token.
//
// On Linux, this process from then on adopts and reaps its descendants' orphans. It treats as an
// orphan any child outside its own process group that Start did not start.
func Start(argv, extraEnv []string) (*Process, error) {
	if err := Check(argv); err != nil {
		return nil, err
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(Environ(), extraEnv...)
	g, err := startGroup(cmd)
	if errors.Is(err, os.ErrNotExist) { // Check has just found the file itself.
		return nil, fmt.Errorf("cannot run %q: its interpreter is missing: %w", argv[0], err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot run %q: %w", argv[0], err)
	}
	p := &Process{cmd: cmd, group: g, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		g.wait()
	}()
	return p, nil
}

// PID returns the ID of the command's first process, and of its group.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the command has ended and nothing of its group is left.
func (p *Process) Done() <-chan struct{} { return p.done }

// Outcome says how the first process ended, as in "exit status 1" or
// "signal: killed". Before Done it is "running".
func (p *Process) Outcome() string {
	select {
	case <-p.done:
	default:
		return "running"
	}
	if p.cmd.ProcessState == nil {
		return "exit status unknown"
	}
	return p.cmd.ProcessState.String()
}

// Stop asks the group to end, kills it after grace, and returns when it is
// gone. However often it is called, the group is asked only once.
func (p *Process) Stop(grace time.Duration) {
	p.terminate.Do(p.group.terminate)
	for wait := grace; ; wait = time.Second {
		select {
		case <-p.done:
			return
		case <-time.After(wait):
			p.group.kill()
		}
	}
}
