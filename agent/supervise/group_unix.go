//go:build unix

package supervise

import (
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// A group is a process group.
type group struct {
	leader   *exec.Cmd
	watchdog *watchdog

	mu   sync.Mutex
	gone bool // Once the group is gone, its ID may be reused.
}

func startGroup(cmd *exec.Cmd) (*group, error) {
	watchdog, err := startWatchdog(watchdogScript)
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := startChild(cmd); err != nil {
		watchdog.stop()
		return nil, err
	}
	watchdog.watch(cmd.Process.Pid)
	return &group{leader: cmd, watchdog: watchdog}, nil
}

func (g *group) terminate() {
	g.signal(syscall.SIGTERM)
	g.signal(syscall.SIGCONT) // A stopped process cannot act on SIGTERM.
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
	if awaitEmptyGroup(g.leader.Process.Pid) {
		g.markGone()
		waitChild(g.leader)
		return
	}
	// Polling is safe enough: to reuse the ID, the system would have to go through all IDs between two polls.
	waitChild(g.leader)
	for g.signal(0) {
		time.Sleep(pollInterval)
	}
	g.markGone()
}

func (g *group) markGone() {
	g.watchdog.stop()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.gone = true
}
