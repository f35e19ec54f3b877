package clientconfig

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

func TestWriteReplacesAReadableFileWithAPrivateOne(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, FileName)
	if err := os.WriteFile(path, []byte("server: old\nnewer: field\n"), 0o644); err != nil { //nolint:gosec // The mode is the point.
		t.Fatal(err)
	}
	if got, err := Load(path); err != nil || got.Server != "old" {
		t.Fatalf("with an unknown field: got %+v, %v", got, err)
	}

	want := Config{Server: "https://localhost:8443", Token: "a.b.c", CA: "line 1\nline 2\n"}
	if err := Write(path, want); err != nil {
		t.Fatal(err)
	}
	for _, from := range []string{path, dir} {
		if got, err := Load(from); err != nil || got != want {
			t.Errorf("Load(%s) = %+v, %v", from, got, err)
		}
	}
	if info, err := os.Stat(path); err != nil {
		t.Error(err)
	} else if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("left behind: %v", entries)
	}
}

func TestIsFor(t *testing.T) {
	for _, c := range []struct {
		own, other string
		want       bool
	}{
		{"https://warren.example.com", "wss://Warren.example.com:443/ws", true},
		{"http://localhost:8080", "http://127.0.0.1:8080/", true},
		{"http://127.0.0.1:8080", "ws://[::1]:8080/ws", true},
		{"http://localhost:8080", "http://localhost:8081", false},
		{"http://localhost:8080", "http://web.user-bob-a.localhost:8080", false},
		{"https://warren.example.com", "http://warren.example.com:443", false},
		{"https://warren.example.com", "https://other.example.com", false},
		{"", "https://warren.example.com", false},
		{"", "", false},
	} {
		if got := (Config{Server: c.own}).IsFor(c.other); got != c.want {
			t.Errorf("a configuration for %q is for %q: %t", c.own, c.other, got)
		}
	}
}
