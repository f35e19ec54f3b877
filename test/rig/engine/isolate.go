//go:build linux

package engine

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

//go:embed isolate.sh
var isolateScript string

// joinScript enters the cgroups before it makes the namespace, whose root they then are.
const joinScript = `for group in $ENGINE_CGROUPS; do echo $$ >"$group/cgroup.procs" || exit; done; exec unshare --cgroup bash -c "$@"`

// kindVariable is set in a process that RunIsolated has started.
const kindVariable = "ENGINE_ISOLATED"

// Check says why this machine cannot run an engine, if it cannot.
func Check(kind Kind) error {
	for _, program := range []string{kind.program(), "bash", "busybox", "docker-registry", "git", "iptables", "runc", "setpriv", "ssh", "sshd"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not on PATH; make tools installs it", program)
		}
	}
	return netlab.Check()
}

// Isolated reports whether RunIsolated started this process, and so whether it may call Start.
func Isolated() bool { return os.Getenv(kindVariable) != "" }

// RunIsolated runs this program again with the given arguments, on what looks like a machine of
// its own. The kernel ends all that it starts there when it exits. bin has Warren's programs.
func RunIsolated(kind Kind, bin string, args ...string) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "warren-engine-")
	if err != nil {
		return err
	}
	groups, err := makeCgroups(filepath.Base(dir))
	defer func() { err = errors.Join(err, removeCgroups(groups), os.RemoveAll(dir)) }()
	if err = errors.Join(err, os.Chmod(dir, 0o777|os.ModeSticky)); err != nil {
		return err
	}

	cmd := exec.Command("bash", append([]string{"-c", joinScript, "join", isolateScript, "isolate.sh", self}, args...)...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), isOutsideSetting),
		kindVariable+"="+string(kind), "ENGINE_CGROUPS="+strings.Join(groups, " "), "WARREN_BIN="+bin, "TMPDIR="+dir)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	netlab.Isolate(cmd)
	cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP)
	defer close(signals)
	defer signal.Stop(signals)
	runtime.LockOSThread() // The child dies with this thread.
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		for range signals {
			_ = cmd.Process.Kill() // It fails only if the child has ended.
			for _, group := range cgroupsUnder(groups) {
				_ = os.WriteFile(filepath.Join(group, "freezer.state"), []byte("THAWED"), 0) // Only one hierarchy has it.
			}
		}
	}()
	return cmd.Wait()
}

// isOutsideSetting reports whether a variable names another engine, a proxy or other roots of trust.
func isOutsideSetting(variable string) bool {
	name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
	return strings.HasSuffix(name, "_PROXY") || slices.ContainsFunc([]string{"DOCKER_", "CONTAINER", "SSL_CERT_", "GIT_", "NODE_EXTRA_"},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// makeCgroups makes a cgroup in each hierarchy. They are under the caller's, so that its limits still hold.
func makeCgroups(name string) (groups []string, _ error) {
	const root = "/sys/fs/cgroup"
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		parent := filepath.Join(root, strings.TrimPrefix(fields[1], "name="), fields[2])
		switch _, err := os.Stat(root + "/cgroup.controllers"); {
		case fields[1] != "":
		case err != nil:
			parent = filepath.Join(root, "unified", fields[2])
		default:
			for parent != root && !delegates(parent) {
				parent = filepath.Dir(parent)
			}
		}
		group := filepath.Join(parent, name)
		if err := os.Mkdir(group, 0o755); errors.Is(err, fs.ErrNotExist) { //nolint:gosec // The usual mode.
			continue // The hierarchy is not mounted.
		} else if err != nil {
			return groups, err
		}
		groups = append(groups, group)
		if fields[1] != "cpuset" {
			continue
		}
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} { // These start out empty.
			value, err := os.ReadFile(filepath.Join(parent, file))
			if err = errors.Join(err, os.WriteFile(filepath.Join(group, file), value, 0)); err != nil {
				return groups, err
			}
		}
	}
	return groups, nil
}

// delegates reports whether a cgroup of version 2 gives its children the controllers that an engine needs.
func delegates(group string) bool {
	text, _ := os.ReadFile(filepath.Join(group, "cgroup.subtree_control"))
	enabled := strings.Fields(string(text))
	return slices.Contains(enabled, "cpu") && slices.Contains(enabled, "memory") && slices.Contains(enabled, "pids")
}

// cgroupsUnder returns some cgroups and their descendants, parents first.
func cgroupsUnder(groups []string) (all []string) {
	for _, group := range groups {
		_ = filepath.WalkDir(group, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				all = append(all, path)
			}
			return nil
		})
	}
	return all
}

func removeCgroups(groups []string) error {
	return rig.Poll(rig.Timeout, func() (err error) {
		for _, group := range slices.Backward(cgroupsUnder(groups)) {
			err = errors.Join(err, os.Remove(group))
		}
		return err
	})
}
