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

// errUnsupported says why this machine cannot isolate the tests.
var errUnsupported error

func TestMain(m *testing.M) {
	var err error
	if netlab.Isolated() {
		if err = exec.Command("ip", "link", "set", "lo", "up").Run(); err == nil {
			rigtest.Main(m)
		}
	} else if errUnsupported = netlab.Check(); errUnsupported != nil {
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
	if errUnsupported != nil {
		rigtest.Missing(t, errUnsupported.Error())
	}
	t.Parallel()
	return rigtest.New(t)
}
