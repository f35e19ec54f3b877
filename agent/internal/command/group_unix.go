//go:build unix

package command

import (
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// A group is a process group.
type group struct {
	leader *exec.Cmd
	guard  *guard

	mu   sync.Mutex
	gone bool // Its ID may be another's by now.
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	guard, err := startGuard()
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := startChild(cmd); err != nil {
		guard.dismiss()
		return nil, err
	}
	guard.watch(cmd.Process.Pid)
	return &group{leader: cmd, guard: guard}, nil
}

func (g *group) terminate() {
	g.signal(syscall.SIGTERM)
	g.signal(syscall.SIGCONT) // A stopped process cannot act on it.
}

func (g *group) kill() { g.signal(syscall.SIGKILL) }

// signal reports whether any process was signalled.
func (g *group) signal(sig syscall.Signal) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !g.gone && syscall.Kill(-g.leader.Process.Pid, sig) == nil
}

// wait returns when the group is empty.
func (g *group) wait() {
	// While the leader is not reaped, no other group can be given its ID.
	if awaitEmpty(g.leader.Process.Pid) {
		g.forget()
		waitChild(g.leader)
		return
	}
	// Failing that, the system would have to go through all IDs between two polls.
	waitChild(g.leader)
	for g.signal(0) {
		time.Sleep(pollEvery)
	}
	g.forget()
}

func (g *group) forget() {
	g.guard.dismiss()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.gone = true
}
