// Package etcdtest gives tests a real etcd.
package etcdtest

import (
	"log/slog"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/internal/datadir"
)

// New starts an empty embedded etcd that stops when the test ends, and returns
// its in-process client.
func New(t testing.TB) *clientv3.Client {
	t.Helper()
	dir, err := datadir.Open(t.Context(), t.TempDir(), slog.New(slog.NewTextHandler(t.Output(), nil)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := dir.Close(); err != nil {
			t.Error(err)
		}
	})
	return dir.Client
}
