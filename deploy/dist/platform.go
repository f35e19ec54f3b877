package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const versionVariable = "github.com/warren-rde/warren/internal/version.stamp"

var supported = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64"}

// A platform is an operating system and an architecture that the programs are compiled for.
type platform struct{ os, arch string }

func parsePlatforms(names []string) ([]platform, error) {
	if len(names) == 0 {
		return nil, errors.New("the list of platforms is empty")
	}
	var platforms []platform
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !slices.Contains(supported, name) {
			return nil, fmt.Errorf("there is no release for %q; choose from %s", name, strings.Join(supported, ", "))
		}
		system, arch, _ := strings.Cut(name, "/")
		platforms = append(platforms, platform{system, arch})
	}
	return platforms, nil
}

// String returns the platform as it appears in file names.
func (p platform) String() string { return p.os + "-" + p.arch }

func (p platform) hasServer() bool { return p.os == "linux" }

func (p platform) programs() []string {
	if p.hasServer() {
		return []string{"warren", "warren-agent", "warren-workspace", "warrend"}
	}
	return []string{"warren", "warren-agent"}
}

// goCommand runs the go command on the platform's programs, and returns its output.
func (p platform) goCommand(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	for _, program := range p.programs() {
		cmd.Args = append(cmd.Args, "./cmd/"+program)
	}
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s for %s: %w", args[0], p, err)
	}
	return string(out), nil
}

// compile builds the programs and returns them. They contain no Git metadata, so a clone and an
// exported tree give the same bytes.
func (p platform) compile(version string, trimPath bool) ([]file, error) {
	dir, err := os.MkdirTemp("", "warren-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	_, err = p.goCommand("build", "-o", dir, "-buildvcs=false", fmt.Sprint("-trimpath=", trimPath), "-ldflags=-s -w -X "+versionVariable+"="+version)
	if err != nil {
		return nil, err
	}
	return p.readPrograms(dir)
}

func (p platform) readPrograms(dir string) ([]file, error) {
	var files []file
	for _, name := range p.programs() {
		if p.os == "windows" {
			name += ".exe"
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		files = append(files, file{name, 0o755, data})
	}
	return files, nil
}
