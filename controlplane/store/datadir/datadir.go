// Package datadir opens the directory in which a one-machine installation
// keeps its state, and runs the embedded etcd that lives there.
package datadir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"google.golang.org/grpc"

	"github.com/warren-rde/warren/internal/atomicfile"
)

const (
	// version counts changes to the directory's layout that older programs
	// cannot work with.
	version = 1

	formatFile = "format"
	lockFile   = "lock"
	etcdDir    = "etcd"
	acmeDir    = "acme"
)

// A Dir is an open data directory.
type Dir struct {
	// Client reaches the directory's etcd by function calls, not by a socket.
	Client *clientv3.Client

	path    string
	etcd    *embed.Etcd
	lock    *flock.Flock
	readers *grpc.Server
	// temporary has Close delete the directory.
	temporary bool
}

// Open creates dir if need be, locks it and starts its etcd. The context
// bounds only the start.
func Open(ctx context.Context, dir string, logger *slog.Logger) (*Dir, error) {
	d := &Dir{path: dir, lock: flock.New(filepath.Join(dir, lockFile))}
	if err := d.open(ctx, logger); err != nil {
		if isDiskFull(err.Error()) {
			err = fmt.Errorf("%w: %s", err, spaceAdvice)
		}
		return nil, errors.Join(fmt.Errorf("data directory %s: %w", dir, err), d.Close())
	}
	return d, nil
}

// OpenTemporary is Open for state that need not outlast the process. The new
// directory's name starts with prefix.
func OpenTemporary(ctx context.Context, prefix string, logger *slog.Logger) (*Dir, error) {
	path, err := os.MkdirTemp("", prefix)
	if err != nil {
		return nil, fmt.Errorf("making a directory for the embedded etcd; set TMPDIR to a writable one: %w", err)
	}
	d, err := Open(ctx, path, logger)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(path))
	}
	d.temporary = true
	return d, nil
}

func (d *Dir) open(ctx context.Context, logger *slog.Logger) error {
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return err
	}
	// This comes first so that a refused directory does not even get a lock file.
	if _, err := checkFormat(d.path); err != nil {
		return err
	}
	if locked, err := d.lock.TryLock(); err != nil {
		return fmt.Errorf("locking it: %w", err)
	} else if !locked {
		return errors.New("it is in use by another process; stop that one, or choose another --data-dir")
	}
	fresh, err := checkFormat(d.path)
	if err != nil {
		return err
	}
	if err := os.Chmod(d.path, 0o700); err != nil { //nolint:gosec // A directory needs its x bit.
		return fmt.Errorf("making it private: %w", err)
	}
	if fresh {
		if err := atomicfile.Replace(filepath.Join(d.path, formatFile), fmt.Appendln(nil, version), 0o600); err != nil {
			return err
		}
	}

	if err := checkEtcd(d.path); err != nil {
		return err
	}
	if d.etcd, err = startEtcd(ctx, filepath.Join(d.path, etcdDir), logger); err != nil {
		return fmt.Errorf("starting etcd: %w", err)
	}
	d.Client = v3client.New(d.etcd.Server)
	if err := revokeLeases(ctx, d.Client); err != nil {
		return fmt.Errorf("revoking the last run's leases: %w", err)
	}
	// This file must not reach the disk before the database does.
	d.etcd.Server.Backend().ForceCommit()
	return os.WriteFile(filepath.Join(d.path, startedFile), nil, 0o600)
}

// checkFormat refuses a directory that this program must not write to, and
// reports whether it has yet to be set up.
func checkFormat(dir string) (fresh bool, err error) {
	text, err := os.ReadFile(filepath.Join(dir, formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return true, checkEmpty(dir)
	} else if err != nil {
		return false, err
	}
	found, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || found < 1 {
		return false, fmt.Errorf("its file %q holds no format version, so it is damaged or not Warren's", formatFile)
	}
	if found > version {
		return false, fmt.Errorf("it has format version %d, newer than this program's %d; upgrade warrend", found, version)
	}
	return false, nil
}

func checkEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		// A new volume, or a first start that was killed, leaves these.
		name := entry.Name()
		if name != "lost+found" && name != lockFile && !strings.HasPrefix(name, "."+formatFile) {
			return fmt.Errorf("it is not empty (it holds %q) and is not a Warren data directory; choose a new or empty --data-dir", name)
		}
	}
	return nil
}

// ACME returns the directory for an ACME account and its certificates, which may not exist yet.
func (d *Dir) ACME() string { return filepath.Join(d.path, acmeDir) }

// Close stops etcd and then unlocks the directory.
func (d *Dir) Close() error {
	if d.readers != nil {
		d.readers.Stop()
	}
	if d.Client != nil {
		_ = d.Client.Close() // An in-process client only reports its own cancellation.
	}
	if d.etcd != nil {
		d.etcd.Close()
	}
	err := d.lock.Close()
	if d.temporary {
		err = errors.Join(err, os.RemoveAll(d.path))
	}
	return err
}
