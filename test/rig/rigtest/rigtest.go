// Package rigtest ties a rig to a test.
package rigtest

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
)

// One build serves all the tests of a package.
var (
	buildDir string
	build    = sync.OnceValues(func() (string, error) {
		if err := statSources(); err != nil {
			return "", err
		}
		return rig.Build(buildDir)
	})
)

// Main is the TestMain of a package that calls New.
func Main(m *testing.M) {
	// These tests mostly wait, so the default of one for each core is too few.
	// The command line is parsed later, and still has the last word.
	parallel := "24"
	if rig.Race() {
		parallel = "12" // Then they mostly compute, and would starve each other.
	}
	err := flag.Set("test.parallel", parallel)
	if err == nil {
		buildDir, err = os.MkdirTemp("", "warren-bin-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

// New returns a rig that ends with the test. A failed test shows the programs'
// logs, and a race or a panic in any of them fails it.
func New(t testing.TB) *rig.Rig {
	t.Helper()
	r := must.Get(rig.New(must.Get(build())(t)))(t)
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

// Need returns the path of a program that is not Warren's. Without it the test
// is skipped, except in CI.
func Need(t testing.TB, program string) string {
	t.Helper()
	for _, name := range []string{program, "/usr/sbin/" + program} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Missing(t, program+" is not installed")
	return ""
}

// Missing skips a test for something that this machine lacks. In CI it fails it.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Root returns the directory of the module.
func Root() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(out))), err
}

// statSources looks at the programs' source files. The go command records what a
// test reads, and would otherwise reuse a result after the programs changed.
func statSources() error {
	const files = `{{if and .Module .Module.Main}}{{.Module.GoMod}}
{{range .GoFiles}}{{$.Dir}}/{{.}}
{{end}}{{range .EmbedFiles}}{{$.Dir}}/{{.}}
{{end}}{{end}}`
	out, err := exec.Command("go", "list", "-buildvcs=false", "-deps", "-f", files,
		rig.Module+"/cmd/...", rig.Module+"/examples/demo", rig.Module+"/test/core/controller").Output()
	if err != nil {
		return fmt.Errorf("listing the programs' sources: %w", err)
	}
	for line := range strings.Lines(string(out)) {
		if _, err := os.Stat(strings.TrimSuffix(line, "\n")); err != nil {
			return err
		}
	}
	return nil
}
