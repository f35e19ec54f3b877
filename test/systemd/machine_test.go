//go:build e2e && linux

package systemd

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

//go:embed boot.sh
var bootScript string

// errUnsupported says why this machine cannot run the tests.
var errUnsupported error

// TestMain runs this program again in an empty network namespace, which each systemd shares.
func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	var err error
	if errUnsupported = netlab.Check(); errUnsupported != nil {
		m.Run()
	} else if !netlab.Isolated() {
		err = netlab.RunWithPrograms()
	} else if err = exec.Command("ip", "link", "set", "lo", "up").Run(); err == nil {
		m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A machine runs systemd, with the shipped warrend.service and no other service.
type machine struct {
	*rig.Rig
	t    *testing.T
	root string
	pid  string // systemd's, as seen from outside
}

func boot(t *testing.T) *machine {
	t.Helper()
	if errUnsupported != nil {
		rigtest.Missing(t, errUnsupported.Error())
	}
	for _, program := range []string{"bash", "nsenter", "pivot_root", "systemctl", "systemd-sysusers", "unshare"} {
		rigtest.Need(t, program)
	}
	t.Parallel()
	cgroup := must.Get(netlab.NewCgroup())(t)
	t.Cleanup(func() { must.Do(t, errors.Join(cgroup.Close(), removeCgroup(cgroup.Name()))) })
	r := rigtest.New(t)
	m := &machine{Rig: r, t: t, root: filepath.Join(r.Dir, "root")}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("warrend.service:\n" + m.log())
		}
	})

	shipped := func(name string) string {
		return string(must.Get(os.ReadFile(filepath.Join(must.Get(rigtest.Root())(t), "deploy", "systemd", name)))(t))
	}
	m.write("/etc/os-release", "ID=test")
	m.write("/etc/systemd/system/sysinit.target", "[Unit]\nDefaultDependencies=no")
	m.write("/etc/systemd/system/warrend.service", shipped("warrend.service"))
	m.write("/etc/sysusers.d/warren.conf", shipped("warren.conf"))
	// There is no journal.
	m.write("/etc/systemd/system/warrend.service.d/log.conf", "[Service]\nStandardOutput=append:/var/warrend.log")
	boot := must.Get(r.Start(rig.Command{Program: "sh", Args: []string{
		"-ec", `echo $$ >"$0/cgroup.procs"; exec unshare --cgroup --mount --ipc --uts --pid --kill-child setsid bash -c "$@"`, cgroup.Name(),
		bootScript, "boot.sh", m.root, r.Bin,
	}}))(t)
	rigtest.Eventually(t, func() error {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", boot.PID()))
		m.pid = strings.TrimSpace(string(children))
		// Before the script has become systemd, its namespace still has the root of this machine.
		if name, _ := os.ReadFile("/proc/" + m.pid + "/comm"); string(name) != "systemd\n" {
			return errors.Join(errors.New("systemd has not started"), boot.Alive())
		}
		_, err := r.Output(m.command("systemctl", "is-active", "sysinit.target"))
		return errors.Join(err, boot.Alive())
	})
	return m
}

func removeCgroup(dir string) error {
	return rig.Poll(rig.Timeout, func() error {
		var groups []string
		err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				groups = append(groups, path)
			}
			return err
		})
		for _, group := range slices.Backward(groups) {
			err = errors.Join(err, os.Remove(group))
		}
		return err
	})
}

// write makes a file in the machine, which anyone there can read.
func (m *machine) write(path, text string) {
	m.t.Helper()
	path = filepath.Join(m.root, path)
	must.Do(m.t, os.MkdirAll(filepath.Dir(path), 0o755))       //nolint:gosec // See above.
	must.Do(m.t, os.WriteFile(path, []byte(text+"\n"), 0o644)) //nolint:gosec // See above.
}

func (m *machine) command(argv ...string) rig.Command {
	return rig.Command{Program: "nsenter", Args: append([]string{"--target", m.pid, "--mount", "--pid"}, argv...)}
}

func (m *machine) systemctl(args ...string) string {
	m.t.Helper()
	return strings.TrimSpace(must.Get(m.Output(m.command(append([]string{"systemctl"}, args...)...)))(m.t))
}

// log returns what all runs of warrend have written.
func (m *machine) log() string {
	text, _ := os.ReadFile(filepath.Join(m.root, "var", "warrend.log")) // It may not have run.
	return string(text)
}

func (m *machine) waitLog(text string) {
	m.t.Helper()
	rigtest.Eventually(m.t, func() error {
		if !strings.Contains(m.log(), text) {
			return fmt.Errorf("warrend has not logged %q", text)
		}
		return nil
	})
}

// waitProperty waits until systemd shows a value for warrend.service.
func (m *machine) waitProperty(name string, want any) {
	m.t.Helper()
	rigtest.Eventually(m.t, func() error {
		if got := m.systemctl("show", "--value", "--property", name, "warrend"); got != fmt.Sprint(want) {
			return fmt.Errorf("%s is %s, want %v", name, got, want)
		}
		return nil
	})
}
