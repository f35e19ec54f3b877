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

	"github.com/warren-rde/warren/test/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestReopenKeepsDataButNoLeases(t *testing.T) {
	t.Parallel()
	path, ctx := filepath.Join(t.TempDir(), "new", "data"), t.Context()
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, nil))
	dir, err := Open(ctx, path, logger)
	must.Do(t, err)
	if n := len(dir.etcd.Clients) + len(dir.etcd.Peers); n != 0 {
		t.Errorf("etcd has %d listeners", n)
	}
	lease, err := dir.Client.Grant(ctx, 3600)
	must.Do(t, err)
	_, err = dir.Client.Put(ctx, "/leased", "x", clientv3.WithLease(lease.ID))
	must.Do(t, err)
	_, err = dir.Client.Put(ctx, "/lasting", "x")
	must.Do(t, err)
	must.Do(t, dir.Close())

	dir, err = Open(ctx, path, logger)
	must.Do(t, err)
	got, err := dir.Client.Get(ctx, "/", clientv3.WithPrefix())
	must.Do(t, err)
	must.Do(t, dir.Close())
	if len(got.Kvs) != 1 || string(got.Kvs[0].Key) != "/lasting" {
		t.Errorf("after reopening etcd has %v, want only /lasting", got.Kvs)
	}
	if log.Len() > 0 {
		t.Errorf("a clean run logged:\n%s", &log)
	}
}

func TestOpenMakesPrivateAndLocks(t *testing.T) {
	t.Parallel()
	path, logger := t.TempDir(), slog.New(slog.DiscardHandler)
	must.Do(t, os.Chmod(path, 0o755)) //nolint:gosec // Open must undo this.
	must.Do(t, os.Mkdir(filepath.Join(path, "lost+found"), 0o700))
	dir, err := Open(t.Context(), path, logger)
	must.Do(t, err)
	defer dir.Close()
	info, err := os.Stat(path)
	must.Do(t, err)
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
	t.Parallel()
	for _, tt := range []struct{ file, content, want string }{
		{"format", "2\n", "format version 2, newer"},
		{"format", "ext4", "no format version"},
		{"thesis.tex", "", `holds "thesis.tex"`},
	} {
		path := t.TempDir()
		must.Do(t, os.Chmod(path, 0o755)) //nolint:gosec // Open must leave this.
		must.Do(t, os.WriteFile(filepath.Join(path, tt.file), []byte(tt.content), 0o600))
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
