package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
)

// Module is Warren's import path.
const Module = "github.com/warren-rde/warren"

// Build returns a directory with Warren's programs: $WARREN_BIN if that is
// set, and otherwise dir, into which it builds them.
func Build(dir string) (string, error) {
	if bin := os.Getenv("WARREN_BIN"); bin != "" {
		return filepath.Abs(bin)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	programs := []string{"cmd/warrend", "cmd/warren", "cmd/warren-agent"}
	if runtime.GOOS == "linux" {
		programs = append(programs, "cmd/warren-workspace")
	}
	return dir, Compile(dir, programs...)
}

// Compile builds main packages of the module into dir, with the race detector
// if this program has it.
func Compile(dir string, packages ...string) error {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", dir+string(filepath.Separator))
	if Race() {
		cmd.Args = append(cmd.Args, "-race")
	} else {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	for _, p := range packages {
		cmd.Args = append(cmd.Args, Module+"/"+p)
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, out)
	}
	return nil
}

// Race reports whether this program was built with the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
