//go:build linux

package daemon

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

// ErrRunning says that another process has the lock.
var ErrRunning = errors.New("it is running already")

// Lock locks the directory of a program until the file is closed. Unlike a lock file, this works on a read-only
// mount, and leaves nothing behind when the container is killed.
func Lock(program string) (*os.File, error) {
	file, err := os.Open(filepath.Dir(program))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		file.Close()
		return nil, ErrRunning
	}
	return file, nil // On a file system without locks, it is better to run twice than never.
}

// Detach starts a command in a session of its own, which inherits the lock. Its output goes to
// log, or nowhere if that is nil.
func Detach(args []string, lock, log *os.File) error {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{lock}, &syscall.SysProcAttr{Setsid: true}
	if log != nil {
		cmd.Stdout, cmd.Stderr = log, log
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	return cmd.Process.Release()
}

// ContainerLog opens the output of the container's first process, or returns nil. A hook's own
// output does not reach the log, and Kubernetes waits for it to be closed.
func ContainerLog() *os.File {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	// A pod's containers may share their process IDs, but never their mounts.
	own, _ := os.Readlink("/proc/self/ns/mnt")
	for _, pid := range pids {
		if mounts, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", pid)); err == nil && mounts == own {
			log, _ := os.OpenFile(fmt.Sprintf("/proc/%d/fd/1", pid), os.O_WRONLY|os.O_APPEND|syscall.O_NOCTTY, 0)
			return log
		}
	}
	return nil
}
