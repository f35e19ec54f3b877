// Package proc reads Linux's table of processes.
package proc

import (
	"errors"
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
		Zombie: stat.State == "Z" && stat.NumThreads <= 1,
		Own:    time.Duration(stat.UTime+stat.STime) * tick,
		Reaped: time.Duration(stat.CUTime+stat.CSTime) * tick,
	}, err
}
