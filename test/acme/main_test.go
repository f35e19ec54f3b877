//go:build e2e && linux

package acme

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/warren-rde/warren/internal/netlab"
	"github.com/warren-rde/warren/internal/rig"
	"github.com/warren-rde/warren/internal/rig/rigtest"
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

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func eventually(t *testing.T, f func() error) {
	t.Helper()
	check(t, rig.Poll(rig.Patience, f))
}
