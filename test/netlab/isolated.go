//go:build linux

package netlab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/test/rig"
)

// RunIsolated runs this program again in an empty network namespace, with more
// variables, and in a cgroup if one is given.
func RunIsolated(cgroup *os.File, env ...string) error {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	Isolate(cmd)
	if cgroup != nil {
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(cgroup.Fd())
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT)
	defer close(signals)
	defer signal.Stop(signals)
	runtime.LockOSThread() // The child dies with this thread.
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		for received := range signals {
			_ = cmd.Process.Signal(received) // It fails only if the child has ended.
		}
	}()
	return cmd.Wait()
}

// ProgramsVariable has the directory of the packages that RunWithPrograms compiled.
const ProgramsVariable = "LAB_PROGRAMS"

// RunWithPrograms is RunIsolated for tests that run Warren's programs, and perhaps
// other main packages. It builds them first, while it can still download modules,
// and removes them and the tests' temporary files however those end.
func RunWithPrograms(packages ...string) error {
	dir, err := os.MkdirTemp("", "warren-lab-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	bin, err := rig.Build(dir)
	if err == nil && len(packages) > 0 {
		err = rig.Compile(dir, packages...)
	}
	if err != nil {
		return err
	}
	return RunIsolated(nil, "WARREN_BIN="+bin, "TMPDIR="+dir, ProgramsVariable+"="+dir)
}

// NewCgroup makes an empty cgroup of version 2 under the caller's. Close it and
// remove its directory when done.
func NewCgroup() (*os.File, error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	_, parent, _ := strings.Cut("\n"+string(own), "\n0::")
	parent, _, _ = strings.Cut(parent, "\n")
	for _, mount := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var fs unix.Statfs_t
		if unix.Statfs(mount, &fs) != nil || fs.Type != unix.CGROUP2_SUPER_MAGIC {
			continue
		}
		path, err := os.MkdirTemp(filepath.Join(mount, parent), "warren-lab-")
		if err != nil {
			return nil, fmt.Errorf("making a cgroup: %w", err)
		}
		return os.Open(path)
	}
	return nil, errors.New("no cgroup of version 2 is mounted")
}
