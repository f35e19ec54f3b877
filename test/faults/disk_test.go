//go:build e2e && linux

package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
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

func TestAuditLogOnAFullDisk(t *testing.T) {
	_, r := newLab(t)
	dir := filepath.Join(r.Dir, "logs")
	must.Do(t, errors.Join(os.Mkdir(dir, 0o700), syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=64k")))
	t.Cleanup(func() { must.Do(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	file, filler := filepath.Join(dir, "audit"), filepath.Join(dir, "filler")
	up := must.Get(r.Up(rig.Options{Flags: []string{"--audit-log", file}}))(t)
	must.Get(up.CLI.Token("user", "first"))(t)
	if err := os.WriteFile(filler, make([]byte, 64<<10), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	const writes = 30 // Their records take more than the rest of the file's page.
	for i := range writes {
		must.Get(up.CLI.Token("user", fmt.Sprint("user", i)))(t)
	}
	must.Do(t, os.Remove(filler))
	must.Get(up.CLI.Token("user", "last"))(t)

	var kept int
	for line := range strings.Lines(string(must.Get(os.ReadFile(file))(t))) {
		if kept++; !json.Valid([]byte(line)) {
			t.Errorf("a line is not JSON: %s", line)
		}
	}
	must.Do(t, up.WaitLog("being written again"))
	diverted := len(up.Lines("user token created", "log=audit"))
	if diverted == 0 || kept+diverted != writes+2 || len(up.Lines("level=ERROR", "no space left")) != 1 {
		t.Errorf("the file has %d records, and the main log:\n%s", kept, up.Log())
	}
	must.Do(t, up.WaitMetric(float64(diverted), "warren_log_audit_diverted_total"))
}
