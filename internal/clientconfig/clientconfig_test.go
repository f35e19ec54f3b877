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
