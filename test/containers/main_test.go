//go:build e2e && linux

package containers

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/engine"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// eng is the engine that all tests of a run share.
var eng *engine.Engine

func TestMain(m *testing.M) {
	var err error
	if !engine.Isolated() {
		err = runOnEngines()
	} else if eng, err = engine.Start(); err == nil {
		err = flag.Set("test.parallel", "4") // The command line still wins.
		if m.Run() != 0 {
			fmt.Printf("on %s:\n%s", eng.Kind, eng.Logs(10))
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runOnEngines runs this program again for each engine.
func runOnEngines() (err error) {
	dir, err := os.MkdirTemp("", "warren-bin-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	bin, err := rig.Build(dir)
	if err = errors.Join(err, os.Chmod(dir, 0o755)); err != nil { //nolint:gosec // warrend runs as another user.
		return err
	}
	// Warren's Dockerfile asks for every module, where there is no network.
	if out, err := exec.Command("go", "mod", "download").CombinedOutput(); err != nil {
		return fmt.Errorf("go mod download: %w: %s", err, out)
	}
	kinds := []engine.Kind{engine.Docker, engine.Podman}
	if name := os.Getenv("ENGINE"); name != "" {
		kinds = []engine.Kind{engine.Kind(name)}
	}
	for _, kind := range kinds {
		failure := engine.Check(kind)
		if failure != nil && os.Getenv("CI") == "" {
			fmt.Printf("skipping %s: %v\n", kind, failure)
			continue
		} else if failure == nil {
			failure = engine.RunIsolated(kind, bin, os.Args[1:]...)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("on %s: %w", kind, failure))
		}
	}
	return err
}

// A site is a test's own `warrend up`, which uses the engine and is not root.
type site struct {
	*rig.Installation
	rig *rig.Rig
}

// newSite leaves it to the test to call t.Parallel, which one that restarts the engine must not.
func newSite(t *testing.T, flags ...string) *site {
	t.Helper()
	r := newRig(t)
	return &site{Installation: must.Get(eng.Up(r, flags...))(t), rig: r}
}

// newRig is rigtest.New without the go command, which has no network here.
func newRig(t *testing.T) *rig.Rig {
	t.Helper()
	r := must.Get(rig.New(os.Getenv("WARREN_BIN")))(t)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("logs:\n" + r.Logs(25))
		}
		if err := r.Close(); err != nil {
			t.Error(err)
		}
	})
	return r
}

// dockerOnly skips, on Podman, a test that does not depend on the engine.
func dockerOnly(t *testing.T) {
	t.Helper()
	if eng.Kind != engine.Docker {
		t.Skip("it runs on Docker")
	}
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	rigtest.Eventually(t, check)
}
