//go:build e2e && linux

package monitoring

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/warren-rde/warren/internal/netlab"
	"github.com/warren-rde/warren/internal/rig"
)

// controllerVariable has the directory of test/core's controller.
const controllerVariable = "LAB_CONTROLLER"

// TestMain runs this program again in an empty network namespace, which is all
// that the node daemon attaches to.
func TestMain(m *testing.M) {
	var err error
	if !netlab.Isolated() || os.Getenv(controllerVariable) == "" {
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
	if err := netlab.Check(); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "warren-monitoring-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	bin, err := rig.Build(dir) // Out here it can still download modules.
	if err != nil {
		return err
	}
	if err := rig.Compile(dir, "test/core/controller"); err != nil {
		return err
	}
	return netlab.RunIsolated(nil, "WARREN_BIN="+bin, "TMPDIR="+dir, controllerVariable+"="+dir)
}
