package supervise

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/agent/internal/proc"
)

// CanPause says whether Pause works on this system.
const CanPause = true

// pauseTimeout bounds Pause, which a tree that forks fast enough could otherwise keep busy.
const pauseTimeout = 5 * time.Second

// thawScript reads processes' IDs, and continues them in the opposite order when its input ends.
const thawScript = `trap '' HUP INT TERM
while read -r pid; do pids="$pid $pids"; done
for pid in $pids; do kill -s CONT "$pid"; done`

// Paused is the result of Pause.
type Paused struct {
	// All has the Descendants, and Running those that could not be paused.
	All, Running []proc.Process

	stopped []proc.Process // parents before their children
	guard   *watchdog
}

// Pause stops all of the Descendants until Resume is called or this process dies.
//
// A shell that saw its job stop would take the terminal away from it. So a process is stopped only
// once its parent is, and is continued before it, and no parent ever finds a child stopped.
//
// A process that is stopped already stays so after Resume. A process that runs on keeps its
// descendants running: one of another user, or one whose debugger would report the signal.
func Pause() (*Paused, error) {
	guard, err := startWatchdog(thawScript)
	if err != nil {
		return nil, err
	}
	p := &Paused{guard: guard}
	deadline := time.Now().Add(pauseTimeout)
	held := map[int]bool{unix.Getpid(): true} // false for those that run on
	for found := true; found; {
		found = false
		all, err := Descendants()
		if err != nil {
			p.Resume()
			return nil, err
		}
		p.All, p.Running = all, nil
		for _, process := range all {
			if _, seen := held[process.PID]; !seen && time.Now().Before(deadline) {
				// It may have forked since the listing, so another pass follows.
				found = true
				held[process.PID] = held[process.Parent] && p.stop(process, deadline)
			}
			if !held[process.PID] {
				p.Running = append(p.Running, process)
			}
		}
	}
	return p, nil
}

// stop reports whether a process can no longer see what becomes of its children.
func (p *Paused) stop(process proc.Process, deadline time.Time) bool {
	if process.Stopped {
		return true
	}
	if proc.Traced(process.PID) {
		return false
	}
	p.guard.watch(process.PID)
	if err := unix.Kill(process.PID, unix.SIGSTOP); err != nil {
		return errors.Is(err, unix.ESRCH)
	}
	p.stopped = append(p.stopped, process)
	// A process that is blocked in the kernel, as after vfork, stops before it runs any more of its code.
	for pause := 20 * time.Microsecond; time.Now().Before(deadline); pause = min(2*pause, pollInterval) {
		if now, err := proc.Read(process.PID); err != nil || now.Stopped || now.Blocked || now.Zombie {
			break
		}
		time.Sleep(pause)
	}
	return true
}

// Resume continues what Pause has stopped. It must be called once.
func (p *Paused) Resume() {
	for _, process := range slices.Backward(p.stopped) {
		if process.Exists() {
			_ = unix.Kill(process.PID, unix.SIGCONT) // It fails only if the process has been killed.
		}
	}
	p.guard.stop()
}

// Descendants returns the live processes that commands have started, parents before their
// children. That includes those which have left their command's group or outlived it.
func Descendants() ([]proc.Process, error) {
	pids, err := proc.List()
	if err != nil {
		return nil, fmt.Errorf("listing the command's processes: %w", err)
	}
	byParent := map[int][]proc.Process{}
	for _, pid := range pids {
		if process, err := proc.Read(pid); err == nil && !process.Zombie && !isWatchdog(pid) {
			byParent[process.Parent] = append(byParent[process.Parent], process)
		}
	}
	self := unix.Getpid()
	all := byParent[self]
	delete(byParent, self) // An ID that is reused during the listing could otherwise make a loop.
	for i := 0; i < len(all); i++ {
		all = append(all, byParent[all[i].PID]...)
	}
	return all, nil
}

func isWatchdog(pid int) bool {
	children.mu.Lock()
	defer children.mu.Unlock()
	cmd := children.started[pid]
	return cmd != nil && cmd.Args[len(cmd.Args)-1] == watchdogName
}
