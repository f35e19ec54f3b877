//go:build e2e && linux

package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/warren-rde/warren/internal/must"
	"github.com/warren-rde/warren/internal/rig"
)

func TestFullDisk(t *testing.T) {
	_, r := newLab(t)
	site := must.Get(r.NewSite(1))(t)
	must.Do(t, syscall.Mount("tmpfs", site.Dir, "tmpfs", 0, "size=160m"))
	t.Cleanup(func() { must.Do(t, syscall.Unmount(site.Dir, syscall.MNT_DETACH)) })
	up := must.Get(r.Up(rig.Options{Site: site}))(t)
	token := must.Get(up.CLI.Token("user", "root", "--admin"))(t)

	filler := filepath.Join(site.Dir, "filler")
	acknowledged := writeOnFullDisk(t, up, filler, "box")
	// On a busy machine the server can end before its first answer is out.
	for round := 2; len(acknowledged) == 0; round++ {
		if round > 5 {
			t.Fatal("no write was acknowledged on the full disk")
		}
		must.Do(t, os.Remove(filler))
		must.Do(t, up.Start())
		acknowledged = writeOnFullDisk(t, up, filler, fmt.Sprint("round", round, "box"))
	}

	// A supervisor tries again while the disk is still full.
	_ = os.WriteFile(filler, make([]byte, 160<<20), 0o600) // This takes what the exit has freed.
	if again := must.Get(r.Run(up.Command))(t); again.Code != 1 || !strings.Contains(again.Stderr, "the disk is full") {
		t.Errorf("starting on a full disk ended with %d:\n%s", again.Code, again.Stderr)
	}

	must.Do(t, os.Remove(filler))
	must.Do(t, up.Start())
	for _, name := range acknowledged {
		must.Get(up.CLI.Output("get", name, "--token", token))(t)
	}
}

// writeOnFullDisk fills the disk, and makes workloads until the server ends.
func writeOnFullDisk(t *testing.T, up *rig.Installation, filler, prefix string) (acknowledged []string) {
	t.Helper()
	if err := os.WriteFile(filler, make([]byte, 160<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	// The log has room set aside, so some writes are acknowledged before the database fails.
	for i := range 500 {
		name := fmt.Sprint(prefix, i)
		if up.CLI.Apply(rig.Manifest(name, "alice", rig.Service{Name: "web", Port: 80, Protocol: "HTTP"})) != nil {
			break
		}
		acknowledged = append(acknowledged, name)
	}
	if code := must.Get(up.Wait())(t); code != 1 || !strings.Contains(up.Log(), "the disk is full") {
		t.Fatalf("it ended with %d after %d writes:\n%s", code, len(acknowledged), up.Log())
	}
	return acknowledged
}
