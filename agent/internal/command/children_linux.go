package command

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/agent/internal/cpu/proc"
)

// children is global because having children is: a daemon outlives the Process
// that started it, and must be reaped all the same.
var children struct {
	adopt sync.Once

	mu      sync.Mutex
	started map[int]*exec.Cmd // These are waitChild's to reap.
}

func startChild(cmd *exec.Cmd) error {
	children.adopt.Do(func() {
		children.started = map[int]*exec.Cmd{}
		// Orphans then stay in the family, where their processor time is
		// counted. Where a sandbox refuses, they go to init as usual.
		_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
		ended := make(chan os.Signal, 1)
		signal.Notify(ended, unix.SIGCHLD)
		go func() {
			for range ended {
				reapOrphans()
				time.Sleep(4 * pollEvery) // One pass serves many.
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

// reapOrphans names each process, as waiting for any would rob os/exec.
func reapOrphans() {
	pids, _ := proc.List() // Without /proc there is no telling whom to reap.
	own := unix.Getpgrp()
	for _, pid := range pids {
		children.mu.Lock()
		if group, err := unix.Getpgid(pid); err == nil && group != own && children.started[pid] == nil {
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil) // It fails for others' children.
		}
		children.mu.Unlock()
	}
}

// awaitEmpty waits until leader's group holds only zombies, and does not reap
// leader. It returns false if it cannot tell.
func awaitEmpty(leader int) bool {
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Waitid(unix.P_PID, leader, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
	}
	for err == nil {
		var member int
		if member, err = findMember(leader); err == nil && member == 0 {
			return true
		}
		for err == nil && livesIn(member, leader) {
			time.Sleep(pollEvery)
		}
	}
	return false
}

// findMember returns a live process of group, or 0. A member may fork and exit
// during the search, as daemons do, so it goes on until a listing brings no
// process that is or may have been one.
func findMember(group int) (int, error) {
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
			if its, err := unix.Getpgid(pid); err == nil && its != group {
				continue
			}
			if livesIn(pid, group) {
				return pid, nil
			}
			again = true
		}
	}
	return 0, nil
}

func livesIn(pid, group int) bool {
	p, err := proc.Read(pid)
	return err == nil && p.Group == group && !p.Zombie
}
