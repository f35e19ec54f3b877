package sshkeys

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warren-rde/warren/internal/tunnel"
)

func blockOf(lines ...string) *block {
	return &block{"ns/a", "# token", tunnel.SSHKeys{Lines: lines}}
}

func TestRefusedTokenFindsItsBlock(t *testing.T) {
	const own, other = "k own\n", "# BEGIN Warren ns/b\n# another token\nk 2\n# END Warren ns/b\n"
	text := own + "# BEGIN Warren ns/a\n# token\nk 1\n# END Warren ns/a\n" + other
	for token, want := range map[string]string{"# token": own + other, "# a third token": text} {
		if got, err := (&block{token: token}).mergeInto(text); got != want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", token, got, err, want)
		}
	}
}

func TestMergeTouchesOnlyItsBlock(t *testing.T) {
	const begin, end = "# BEGIN Warren ns/a\n# token\n", "# END Warren ns/a\n"
	const other = "# BEGIN Warren ns/ab\nk other\n# END Warren ns/ab\n"
	for name, c := range map[string]struct {
		text  string
		lines []string
		want  string
	}{
		"new":          {"", []string{"k 1\n"}, begin + "k 1\n" + end},
		"no newline":   {"k own", []string{"k 1"}, "k own\n" + begin + "k 1\n" + end},
		"no keys":      {"k own", nil, "k own"},
		"replaced":     {"k a\r\n" + begin + "k 1\n" + end + "k b", []string{"k 2", "k 3"}, "k a\r\n" + begin + "k 2\nk 3\n" + end + "k b"},
		"removed":      {other + begin + "k 1\n" + end + "k b\n", nil, other + "k b\n"},
		"copied":       {begin + "k 1\n" + end + begin + "k 1\n" + end, []string{"k 2"}, begin + "k 2\n" + end},
		"not one line": {"", []string{end, "k 1\n" + end + "k 2", "k 3"}, begin + "k 3\n" + end},
	} {
		if got, err := blockOf(c.lines...).mergeInto(c.text); got != c.want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
		}
	}
	for _, text := range []string{begin + "k own\n", "k own\n" + end, begin + "k own\n" + begin + end} {
		if got, err := blockOf("k 1").mergeInto(text); err == nil {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestKeysAreWrittenThroughALink(t *testing.T) {
	dir := t.TempDir()
	file, link := filepath.Join(dir, ".ssh", "keys"), filepath.Join(dir, "link")
	write := func(path, key string, want bool) {
		t.Helper()
		if wrote, err := blockOf(key).writeTo(path); wrote != want || err != nil {
			t.Fatalf("wrote is %v, with %v", wrote, err)
		}
	}
	write(file, "k 1", true)
	write(file, "k 1", false)
	if err := os.Symlink(file, link); err != nil {
		t.Fatal(err)
	}
	write(link, "k 2", true)
	text, _ := os.ReadFile(file)
	if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 || !strings.Contains(string(text), "k 2") {
		t.Errorf("the file has %q: %v, %v", text, info, err)
	}
	for _, path := range []string{dir, "~/.ssh/authorized_keys"} {
		if _, err := New(slog.Default(), path); err == nil {
			t.Errorf("%s was accepted", path)
		}
	}
}
