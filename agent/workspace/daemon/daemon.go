//go:build linux

// Package daemon keeps warren-workspace's serving process running, as a container's first process or beside it.
package daemon

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/internal/backoff"
)

const (
	// stopTimeout is how long the container's processes have to end. Interactive shells ignore SIGTERM.
	stopTimeout = 3 * time.Second
	// stableAfter is how long a process must run to be started again without delay.
	stableAfter = 10 * time.Second
	// spareThreads covers the signal handler, the garbage collector and a blocked write.
	spareThreads = 6
)

// Supervise runs a command, and runs it again whenever it ends, until SIGTERM or SIGINT. It reaps every child of
// this process, so nothing else in the process may start one. The command can call Scratch.
func Supervise(args []string) error {
	scratch, err := unix.MemfdCreate("warren", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // Without it, orphans are only not asked to end.
	runtime.GOMAXPROCS(1)
	reserveThreads()
	children, stop, ignored := make(chan os.Signal, 1), make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	// signal.Ignore would be inherited by the user's programs.
	signal.Notify(ignored, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGPIPE)

	retry := backoff.Backoff{Min: 100 * time.Millisecond, Max: 5 * time.Second}
	start := time.After(0)
	var child int
	var started time.Time
	for {
		select {
		case <-start:
			started = time.Now()
			child, err = syscall.ForkExec(args[0], args, &syscall.ProcAttr{
				Env: os.Environ(), Files: []uintptr{0, 1, 2, uintptr(scratch)}, Sys: &syscall.SysProcAttr{Setsid: true},
			})
			if err != nil {
				fmt.Fprintf(os.Stderr, "warren: starting %s: %v\n", args[0], err)
				start = time.After(retry.Next())
			}
		case <-children:
			reap(func(pid int, status syscall.WaitStatus) {
				switch {
				case pid != child:
				case status.Stopped():
					_ = syscall.Kill(child, syscall.SIGCONT)
				default:
					if time.Since(started) > stableAfter {
						retry.Reset()
					}
					if status.ExitStatus() != 0 {
						fmt.Fprintf(os.Stderr, "warren: the process that serves SSH %s; starting it again\n", describe(status))
					}
					child, start = 0, time.After(retry.Next())
				}
			})
		case <-stop:
			shutDown(child)
			return nil
		}
	}
}

// Scratch returns, to a command that Supervise runs, a file in memory that outlasts the command's restarts.
func Scratch() *os.File {
	KeepInherited()
	return os.NewFile(inherited, "scratch")
}

// inherited is the descriptor in which Supervise and Detach pass a file.
const inherited = 3

// KeepInherited keeps that file from the programs that this process starts.
func KeepInherited() { syscall.CloseOnExec(inherited) }

// reserveThreads makes the threads that this process will need. Go crashes if it cannot make
// one, as happens once a fork bomb has reached the container's limit on processes.
func reserveThreads() {
	var locked, done sync.WaitGroup
	locked.Add(spareThreads)
	for range spareThreads {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	done.Wait()
}

// reap tells of each child that has ended or stopped, and reports whether any is left.
func reap(changed func(pid int, status syscall.WaitStatus)) bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		if pid > 0 {
			changed(pid, status)
		} else if !errors.Is(err, syscall.EINTR) {
			return err == nil
		}
	}
}

func describe(status syscall.WaitStatus) string {
	if status.Signaled() {
		return fmt.Sprintf("ended by signal %d (%s)", status.Signal(), status.Signal())
	}
	return fmt.Sprintf("ended with status %d", status.ExitStatus())
}

// shutDown asks the container's processes to end, and waits. The runtime kills them as soon as this one has ended.
func shutDown(child int) {
	targets := []int{-1}
	if os.Getpid() != 1 { // Then -1 would reach a pod's other containers.
		targets = adopted()
		if child != 0 {
			targets = append(targets, child)
		}
	}
	for _, pid := range targets {
		_ = syscall.Kill(pid, syscall.SIGTERM)
	}
	deadline := time.Now().Add(stopTimeout)
	for reap(func(int, syscall.WaitStatus) {}) && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
	}
}

// adopted lists this process's children, among which are the daemons that sessions have started.
func adopted() (pids []int) {
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(text)) {
			if pid, err := strconv.Atoi(field); err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}
