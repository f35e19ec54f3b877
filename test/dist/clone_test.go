//go:build e2e && linux

package dist

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

func TestClone(t *testing.T) {
	need(t, "git", "make", "systemd-analyze")
	t.Parallel()
	m := newMachine(t, func(m *machine) {
		m.publish("v4.5.6")
		m.mountGo()
	})
	// The build cache works only for sources at the same path, so the clone takes the place of the
	// checkout, which the machine has emptied.
	clone := must.Get(rigtest.Root())(t)
	m.makeReachable(clone)
	m.root("chown", nobody+":"+nobody, clone)
	m.sh(clone, `git clone -q "file://$HOME/warren.git" .`)

	// make runs first, because compiling may take longer than the demo's timeout.
	m.sh(clone, "make")
	t.Run("run", func(t *testing.T) { testRun(t, m.forSubtest(t), clone) })
	t.Run("install", func(t *testing.T) { testInstall(t, m.forSubtest(t), clone) })
	rigtest.Expect(t, "what Git does not ignore", m.sh(clone, "git status --porcelain"), "")
}

func testRun(t *testing.T, m *machine, clone string) {
	// As in a terminal, make leads a process group, and Ctrl-C goes to all of it.
	demo := m.start(m.user(clone, nil), "setsid", "make", "run")
	interrupt := func() error { return syscall.Kill(-demo.PID(), syscall.SIGINT) }
	t.Cleanup(func() {
		if demo.Alive() == nil {
			must.Do(t, interrupt())
			must.Get(demo.Wait())(t)
		}
	})
	must.Do(t, demo.WaitLog("Ctrl-C"))

	files := fetch(t, http.MethodGet, findAll(`Files +(\S+)`, demo.Log()), nil)
	rigtest.Expect(t, "the files include hello.txt", strings.Contains(files, "hello.txt"), true)
	conn := must.Get(net.Dial("tcp", "127.0.0.1:"+findAll(`nc 127.0.0.1 (\d+)`, demo.Log())))(t)
	defer conn.Close()
	must.Do(t, conn.SetDeadline(time.Now().Add(rig.Timeout)))
	replies := bufio.NewReader(conn)
	must.Get(replies.ReadString('\n'))(t) // the greeting
	must.Get(io.WriteString(conn, "from a clone\n"))(t)
	rigtest.Expect(t, "the echo", must.Get(replies.ReadString('\n'))(t), "from a clone\n")
	conn.Close()

	must.Do(t, interrupt())
	must.Do(t, demo.WaitLog("Stopped."))
	must.Get(demo.Wait())(t)
}

func testInstall(t *testing.T, m *machine, clone string) {
	m.sh(clone, `make install PREFIX="$HOME/.local"`)
	prefix := filepath.Join(m.home, ".local")
	m.expectVersion(filepath.Join(prefix, "bin"), "4.5.6")
	// This finds out whether ExecStart is there.
	m.verifyUnits(filepath.Join(prefix, "lib/systemd/system/warrend.service"), filepath.Join(prefix, "lib/systemd/system/warren-agent.service"))

	// Under sudo there is no Go, and the umask is the caller's.
	const stage = `PREFIX=/usr DESTDIR="$HOME/a stage"`
	m.sh(clone, "umask 077; PATH=/usr/bin:/bin GOROOT=/absent SUDO_USER=alice make install "+stage)
	const list = `cd "a stage" && find . -type f -printf '%P %m\n' -o ! -perm 755 -print | LC_ALL=C sort`
	rigtest.Expect(t, "the staged files", m.sh(m.home, list), `usr/bin/warren 755
usr/bin/warren-agent 755
usr/bin/warren-workspace 755
usr/bin/warrend 755
usr/lib/systemd/system/warren-agent.service 644
usr/lib/systemd/system/warrend.service 644
usr/lib/sysusers.d/warren.conf 644
usr/share/warren/warren-agent.env 644
usr/share/warren/warrend.env 644`)
	rigtest.Expect(t, "the staged ExecStart", settings(t, filepath.Join(m.home, "a stage/usr/lib/systemd/system/warrend.service"), "ExecStart")[0], "/usr/bin/warrend")
	m.sh(clone, "make uninstall "+stage)
	rigtest.Expect(t, "what uninstall leaves", m.sh(m.home, list), "")
}

// publish gives the user warren.git, with the working tree as one tagged commit.
// Changes that are not committed yet are thus tested too.
func (m *machine) publish(tag string) {
	m.t.Helper()
	run(m.t, must.Get(rigtest.Root())(m.t), "env", "-i", "PATH="+os.Getenv("PATH"), "GIT_DIR="+filepath.Join(m.home, "warren.git"), "sh", "-ec", `
		git init -q --bare
		git --work-tree=. add -A
		git --work-tree=. -c user.name=Alice -c user.email=alice@example.com commit -q -m Warren
		git tag "$1"
		chown -R "$2:$2" "$GIT_DIR"`, "sh", tag, nobody)
}

// mountGo gives the user this machine's Go, modules and build cache, none of which the user can
// change. Without the cache a build takes minutes.
func (m *machine) mountGo() {
	m.t.Helper()
	goEnv := func(name string) string { return run(m.t, ".", "go", "env", name) }
	goRoot, modules, dir := goEnv("GOROOT"), goEnv("GOMODCACHE"), filepath.Join(m.Dir, "go")
	m.mountEmpty(dir)
	m.root("sh", "-ec", `cd "$1"
		mkdir root modules lower upper work cache
		mount -n --bind -o ro "$2" root
		mount -n --bind -o ro "$3" modules
		mount -n --bind -o ro "$4" lower
		mount -n -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay cache
		chown "$5" cache cache/*`, "sh", dir, goRoot, modules, goEnv("GOCACHE"), nobody)

	// The cache works only for modules at the same path.
	m.makeReachable(modules)
	m.root("mount", "-n", "--bind", filepath.Join(dir, "modules"), modules)
	m.env = append(m.env, "PATH="+dir+"/root/bin:/usr/bin:/bin", "GOCACHE="+dir+"/cache", "GOMODCACHE="+modules, "GOFLAGS="+goEnv("GOFLAGS"), "GOPROXY=off")
}
