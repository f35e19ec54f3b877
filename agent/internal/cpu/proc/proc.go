// Package proc reads Linux's table of processes.
package proc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// tick is the unit of /proc's times, whatever the kernel's own clock rate.
const tick = time.Second / 100

// A Process is what /proc/PID/stat said at one moment.
type Process struct {
	PID, Parent, Group int
	// Started tells apart the processes that have had one PID.
	Started int64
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
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil, errors.New("/proc is missing, or belongs to another PID namespace")
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, nil
}

// Read fails if the process is gone, or hidden from this user.
func Read(pid int) (Process, error) {
	path := "/proc/" + strconv.Itoa(pid) + "/stat"
	stat, err := os.ReadFile(path)
	if err != nil {
		return Process{}, err
	}
	// The second field is the program's name, which may hold any character.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 20 {
		return Process{}, fmt.Errorf("%s is too short", path)
	}
	field := func(n int) int64 { // Numbered as in proc_pid_stat(5).
		value, _ := strconv.ParseInt(fields[n-3], 10, 64)
		return value
	}
	return Process{
		PID: pid, Parent: int(field(4)), Group: int(field(5)), Started: field(22),
		Zombie: fields[0] == "Z" && field(20) <= 1,
		Own:    time.Duration(field(14)+field(15)) * tick,
		Reaped: time.Duration(field(16)+field(17)) * tick,
	}, nil
}
