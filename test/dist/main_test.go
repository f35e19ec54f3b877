//go:build e2e && linux

package dist

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// errUnsupported says why this machine cannot run the tests.
var errUnsupported error

// TestMain runs this program again in an empty network namespace, where ports 22,
// 80 and 443 are free.
func TestMain(m *testing.M) {
	var err error
	if errUnsupported = netlab.Check(); errUnsupported != nil {
		m.Run()
	} else if !netlab.Isolated() {
		err = runIsolated()
	} else if err = exec.Command("ip", "link", "set", "lo", "up").Run(); err == nil {
		m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runIsolated() error {
	// Modules are downloaded first, because the namespace has no network.
	list := exec.Command("go", "list", "-buildvcs=false", "-deps", rig.Module+"/cmd/...", rig.Module+"/deploy/dist", rig.Module+"/examples/demo")
	list.Stderr = os.Stderr
	if err := list.Run(); err != nil {
		return err
	}
	return netlab.RunIsolated(nil)
}

func need(t *testing.T, programs ...string) {
	t.Helper()
	if errUnsupported != nil {
		rigtest.Missing(t, errUnsupported.Error())
	}
	for _, program := range programs {
		rigtest.Need(t, program)
	}
}

// run runs a command as the test's own user, for as long as it takes.
func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "MAKEFLAGS=")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, out)
	}
	return strings.TrimSpace(string(out))
}
