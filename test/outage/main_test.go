//go:build e2e && linux

package outage

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// errUnsupported is why this machine cannot run a lab.
var errUnsupported error

// TestMain runs this program again in an empty network namespace, where the tests then run.
func TestMain(m *testing.M) {
	var err error
	if errUnsupported = netlab.Check(); errUnsupported == nil && !netlab.Isolated() {
		err = netlab.RunWithPrograms()
	} else if err = flag.Set("test.parallel", "4"); err == nil { // The command line still wins.
		m.Run()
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
	for _, program := range []string{"conntrack", "curl", "psql", "rsync", "ssh", "sshd"} {
		rigtest.Need(t, program)
	}
	t.Parallel()
	return rigtest.New(t)
}
