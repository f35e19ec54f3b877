//go:build e2e && linux

package faults

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// errUnsupported is why this machine cannot run a lab.
var errUnsupported error

// TestMain runs this program again in an empty network namespace, where the tests
// then run. Those run it once more for each member of etcd, and as each
// supervised command.
func TestMain(m *testing.M) {
	var err error
	if name := os.Getenv(etcdNameVariable); name != "" {
		err = serveEtcd(name, os.Getenv(etcdMembersVariable))
	} else if slices.Contains(os.Args, commandArgument) {
		err = runCommand()
	} else if errUnsupported = netlab.Check(); errUnsupported == nil && !netlab.Isolated() {
		err = netlab.RunWithPrograms()
	} else if err = flag.Set("test.parallel", "5"); err == nil { // The command line still wins.
		m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// newLab returns a lab, and a rig whose programs end before the lab does.
func newLab(t *testing.T) (*netlab.Lab, *rig.Rig) {
	t.Helper()
	if errUnsupported != nil {
		rigtest.Missing(t, errUnsupported.Error())
	}
	t.Parallel()
	lab := must.Get(netlab.New())(t)
	lab.OwnSessions = true
	t.Cleanup(func() { must.Do(t, lab.Close()) })
	return lab, rigtest.New(t)
}

func eventually(t *testing.T, what string, f func() error) {
	t.Helper()
	if err := rig.Poll(rig.Timeout, f); err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}

// healer returns a function that heals a fault, and fails the test if the fault dropped no packet.
func healer(t *testing.T, fault *netlab.Fault) (heal func()) {
	healed := false
	t.Cleanup(func() {
		if !healed {
			must.Do(t, fault.Heal())
		}
	})
	return func() {
		t.Helper()
		if must.Get(fault.Dropped())(t) == 0 {
			t.Error("the fault dropped no packet")
		}
		healed = true
		must.Do(t, fault.Heal())
	}
}
