// Package proc reads Linux's table of processes.
package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/prometheus/procfs"
)

// tick is the unit of /proc's times, whatever the kernel's own clock rate.
const tick = time.Second / 100

// A Process is what /proc/PID/stat said at one moment.
type Process struct {
	PID, Parent, Group int
	// Name is the start of the program's name, unless the process has chosen another.
	Name string
	// Terminal is the device number of its controlling terminal, or zero.
	Terminal int
	// Stopped means by a signal or a debugger, and Blocked in a wait that no signal interrupts.
	Stopped, Blocked bool
	// Started tells apart the processes that have had one PID.
	Started uint64
	// Zombie means that every thread has ended, and the parent has yet to wait.
	Zombie bool
	// Own is the processor time of its threads. Reaped is that of the children
	// it has waited for, and of those they had waited for.
	Own, Reaped time.Duration
}

// List returns the ID of every process.
func List() ([]int, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("only Linux is supported, not " + runtime.GOOS)
	}
	if self, err := procfs.Self(); err != nil || self.PID != os.Getpid() {
		return nil, errors.New("/proc is missing, or belongs to another PID namespace")
	}
	all, err := procfs.AllProcs()
	pids := make([]int, len(all))
	for i, p := range all {
		pids[i] = p.PID
	}
	return pids, err
}

// Read returns one process. It fails if the process is gone, or hidden from this user.
func Read(pid int) (Process, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return Process{}, err
	}
	stat, err := p.Stat()
	return Process{
		PID: pid, Parent: stat.PPID, Group: stat.PGRP, Started: stat.Starttime,
		Name: stat.Comm, Terminal: stat.TTY, Stopped: stat.State == "T" || stat.State == "t", Blocked: stat.State == "D",
		Zombie: stat.State == "Z" && stat.NumThreads <= 1,
		Own:    time.Duration(stat.UTime+stat.STime) * tick,
		Reaped: time.Duration(stat.CUTime+stat.CSTime) * tick,
	}, err
}

// Exists reports whether the process is still there, and not merely its ID.
func (p Process) Exists() bool {
	now, err := Read(p.PID)
	return err == nil && now.Started == p.Started
}

// Traced reports whether a debugger is attached to a process.
func Traced(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // A process that is gone has none.
	_, tracer, found := bytes.Cut(status, []byte("\nTracerPid:\t"))
	return found && !bytes.HasPrefix(tracer, []byte("0"))
}
