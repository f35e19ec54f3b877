//go:build e2e && linux

package dist

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// nobody is the user and the group, which need no account.
const nobody = "65534"

// A machine imitates a new user's computer: a mount namespace in which the checkout is empty, and a
// home directory for an unprivileged user.
type machine struct {
	*rig.Rig
	t    *testing.T
	home string
	// enter is the start of a command that runs in the machine, as root.
	enter []string
	// env is all of the user's environment.
	env []string
}

// newMachine calls prepare, if there is one, while the checkout is still visible.
func newMachine(t *testing.T, prepare func(*machine)) *machine {
	t.Helper()
	need(t, "unshare", "setpriv", "setsid")
	r := must.Get(rig.New(""))(t)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("logs:\n" + r.Logs(25))
		}
		must.Do(t, r.Close())
	})
	m := &machine{Rig: r, t: t, home: filepath.Join(r.Dir, "home")}
	m.env = []string{"HOME=" + m.home, "PATH=/usr/local/bin:/usr/bin:/bin", "WARREN_RUNTIME=none"}
	must.Do(t, os.Chmod(r.Dir, 0o755)) //nolint:gosec // The user must get through.
	run(t, "/", "install", "-d", "-o", nobody, "-g", nobody, m.home)

	holder := must.Get(r.Start(rig.Command{Program: "unshare", Args: []string{"--mount", "sh", "-c", "echo ready && exec sleep infinity"}}))(t)
	must.Do(t, holder.WaitLog("ready"))
	m.enter = []string{"nsenter", "--mount", "--target", fmt.Sprint(holder.PID())}
	if prepare != nil {
		prepare(m)
	}
	m.mountEmpty(must.Get(rigtest.Root())(t))
	return m
}

// root runs a command in the machine as root.
func (m *machine) root(argv ...string) string {
	m.t.Helper()
	return run(m.t, "/", slices.Concat(m.enter, argv)...)
}

// mountEmpty mounts an empty file system over a directory.
func (m *machine) mountEmpty(dir string) {
	m.t.Helper()
	m.root("sh", "-ec", `umask 022; mkdir -p "$1"`, "sh", dir)
	m.root("mount", "-n", "-t", "tmpfs", "-o", "mode=755", "tmpfs", dir)
}

// makeReachable lets the user get to a path that may be in a closed directory, such
// as root's home. Empty directories then stand in for that one and those below it.
func (m *machine) makeReachable(dir string) {
	m.t.Helper()
	for parent := filepath.Dir(dir); parent != "/"; parent = filepath.Dir(parent) {
		if m.root("find", parent, "-maxdepth", "0", "!", "-perm", "-001") != "" {
			m.mountEmpty(parent)
		}
	}
	m.root("sh", "-ec", `umask 022; mkdir -p "$1"`, "sh", dir)
}

// user returns the place where the user runs commands: in a directory, with more
// variables, and with the capabilities named as setpriv names them.
func (m *machine) user(dir string, env []string, capabilities ...string) rig.Host {
	set := strings.Join(append([]string{"-all"}, capabilities...), ",+")
	return rig.Host{Prefix: slices.Concat(m.enter, []string{
		"setpriv", "--reuid", nobody, "--regid", nobody, "--clear-groups", "--no-new-privs", "--pdeathsig", "TERM",
		"--inh-caps=" + set, "--ambient-caps=" + set, "--bounding-set=" + set, "env", "-i", "-C", dir,
	}, m.env, env)}
}

// sh runs a script as the user.
func (m *machine) sh(dir, script string, args ...string) string {
	m.t.Helper()
	return run(m.t, "/", slices.Concat(m.user(dir, nil).Prefix, []string{"sh", "-ec", script, "sh"}, args)...)
}

func (m *machine) start(host rig.Host, argv ...string) *rig.Process {
	m.t.Helper()
	p := must.Get(m.Start(rig.Command{Host: host, Program: argv[0], Args: argv[1:]}))(m.t)
	p.Name = strings.Join(argv, " ")
	return p
}

// expectVersion checks the --version of each program in a directory.
func (m *machine) expectVersion(bin, version string) {
	m.t.Helper()
	for _, program := range []string{"warrend", "warren", "warren-agent", "warren-workspace"} {
		rigtest.Expect(m.t, "--version", m.sh(bin, `"./$1" --version`, program), program+" version "+version)
	}
}

// forSubtest returns the same machine, reporting to a subtest.
func (m *machine) forSubtest(t *testing.T) *machine {
	shared := *m
	shared.t = t
	return &shared
}
