//go:build e2e && linux

package acme

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// unfit is why this machine cannot isolate the tests.
var unfit error

func TestMain(m *testing.M) {
	var err error
	if netlab.Isolated() {
		if err = exec.Command("ip", "link", "set", "lo", "up").Run(); err == nil {
			rigtest.Main(m)
		}
	} else if unfit = netlab.Check(); unfit != nil {
		m.Run()
	} else {
		err = netlab.RunWithPrograms()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func newRig(t *testing.T) *rig.Rig {
	t.Helper()
	if unfit != nil {
		rigtest.Missing(t, unfit.Error())
	}
	t.Parallel()
	return rigtest.New(t)
}
