package datadir

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReopenKeepsDataButNoLeases(t *testing.T) {
	path, ctx := filepath.Join(t.TempDir(), "new", "data"), t.Context()
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, nil))
	dir, err := Open(ctx, path, logger)
	check(t, err)
	if n := len(dir.etcd.Clients) + len(dir.etcd.Peers); n != 0 {
		t.Errorf("etcd has %d listeners", n)
	}
	lease, err := dir.Client.Grant(ctx, 3600)
	check(t, err)
	_, err = dir.Client.Put(ctx, "/leased", "x", clientv3.WithLease(lease.ID))
	check(t, err)
	_, err = dir.Client.Put(ctx, "/lasting", "x")
	check(t, err)
	check(t, dir.Close())

	dir, err = Open(ctx, path, logger)
	check(t, err)
	got, err := dir.Client.Get(ctx, "/", clientv3.WithPrefix())
	check(t, err)
	check(t, dir.Close())
	if len(got.Kvs) != 1 || string(got.Kvs[0].Key) != "/lasting" {
		t.Errorf("after reopening etcd has %v, want only /lasting", got.Kvs)
	}
	if log.Len() > 0 {
		t.Errorf("a clean run logged:\n%s", &log)
	}
}

func TestOpenMakesPrivateAndLocks(t *testing.T) {
	path, logger := t.TempDir(), slog.New(slog.DiscardHandler)
	check(t, os.Chmod(path, 0o755)) //nolint:gosec // Open must undo this.
	check(t, os.Mkdir(filepath.Join(path, "lost+found"), 0o700))
	dir, err := Open(t.Context(), path, logger)
	check(t, err)
	defer dir.Close()
	info, err := os.Stat(path)
	check(t, err)
	if info.Mode().Perm() != 0o700 {
		t.Errorf("the directory has mode %v", info.Mode())
	}

	// The second refusal shows that the first did not release the lock.
	for range 2 {
		if _, err := Open(t.Context(), path, logger); err == nil || !strings.Contains(err.Error(), "in use by another process") {
			t.Fatalf("opening it twice: %v", err)
		}
	}
}

func TestRefusedDirectoryIsUntouched(t *testing.T) {
	for _, tt := range []struct{ file, content, want string }{
		{"format", "2\n", "format version 2, newer"},
		{"format", "ext4", "no format version"},
		{"thesis.tex", "", `holds "thesis.tex"`},
	} {
		path := t.TempDir()
		check(t, os.Chmod(path, 0o755)) //nolint:gosec // Open must leave this.
		check(t, os.WriteFile(filepath.Join(path, tt.file), []byte(tt.content), 0o600))
		_, err := Open(t.Context(), path, slog.New(slog.DiscardHandler))
		if err == nil || !strings.Contains(err.Error(), tt.want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want the path and %q", err, tt.want)
		}
		entries, _ := os.ReadDir(path)
		if info, _ := os.Stat(path); len(entries) != 1 || info.Mode().Perm() != 0o755 {
			t.Errorf("%s: the directory now has mode %v and holds %v", tt.want, info.Mode(), entries)
		}
	}
}
