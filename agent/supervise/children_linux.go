package supervise

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/agent/internal/proc"
)

// children is global because the whole process is their parent. A daemon outlives the Process that
// started it, and must still be reaped.
var children struct {
	setup sync.Once

	mu      sync.Mutex
	started map[int]*exec.Cmd // waitChild reaps these, and reapOrphans must not.
}

func startChild(cmd *exec.Cmd) error {
	children.setup.Do(func() {
		children.started = map[int]*exec.Cmd{}
		// Orphans then remain the agent's descendants, so that their processor time is counted. If
		// a sandbox refuses this, they go to init as usual.
		_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
		ended := make(chan os.Signal, 1)
		signal.Notify(ended, unix.SIGCHLD)
		go func() {
			for range ended {
				reapOrphans()
				time.Sleep(4 * pollInterval) // One pass then reaps many orphans.
			}
		}()
	})
	children.mu.Lock()
	defer children.mu.Unlock()
	if err := cmd.Start(); err != nil {
		return err
	}
	children.started[cmd.Process.Pid] = cmd
	return nil
}

func waitChild(cmd *exec.Cmd) {
	_ = cmd.Wait() // The outcome is in cmd.
	children.mu.Lock()
	defer children.mu.Unlock()
	if children.started[cmd.Process.Pid] == cmd {
		delete(children.started, cmd.Process.Pid)
	}
}

// IsChild reports whether this package has started a process itself, which an adopted orphan is not.
func IsChild(pid int) bool {
	children.mu.Lock()
	defer children.mu.Unlock()
	return children.started[pid] != nil
}

// reapOrphans waits for each process by its ID, because waiting for any child would take exit
// statuses away from os/exec.
func reapOrphans() {
	pids, _ := proc.List() // Without /proc, orphans cannot be found.
	own := unix.Getpgrp()
	for _, pid := range pids {
		children.mu.Lock()
		if group, err := unix.Getpgid(pid); err == nil && group != own && children.started[pid] == nil {
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil) // This fails for the children of other processes.
		}
		children.mu.Unlock()
	}
}

// awaitEmptyGroup waits until leader's group holds only zombies, and does not reap
// leader. It returns false if it cannot tell.
func awaitEmptyGroup(leader int) bool {
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, leader, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
	}
	if err != nil {
		return false
	}
	for {
		member, err := findLiveMember(leader)
		if err != nil || member == 0 {
			return err == nil
		}
		for isLiveMember(member, leader) {
			time.Sleep(pollInterval)
		}
	}
}

// findLiveMember returns a live process of group, or 0. A member may fork and exit during the
// search, as daemons do. So the search repeats until a listing shows no new process that is a
// member or may have been one.
func findLiveMember(group int) (int, error) {
	seen := map[int]bool{}
	for again := true; again; {
		pids, err := proc.List()
		if err != nil {
			return 0, err
		}
		again = false
		for _, pid := range pids {
			if seen[pid] {
				continue
			}
			seen[pid] = true
			if pgid, err := unix.Getpgid(pid); err == nil && pgid != group {
				continue
			}
			if isLiveMember(pid, group) {
				return pid, nil
			}
			again = true
		}
	}
	return 0, nil
}

func isLiveMember(pid, group int) bool {
	p, err := proc.Read(pid)
	return err == nil && p.Group == group && !p.Zombie
}
