package datadir

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"go.etcd.io/bbolt"
	layout "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
)

// startedFile says that etcd has run, so missing data has been lost, and is not a first start.
const startedFile = "started"

const (
	damageAdvice = `keep the directory, and run "warrend restore" with a backup and a new --data-dir`
	spaceAdvice  = "the disk is full; free 200 MB and start again, and all that was acknowledged is there"
)

// isDiskFull matches the text, because etcd does not wrap most errors.
func isDiskFull(text string) bool {
	return strings.Contains(text, syscall.ENOSPC.Error()) || strings.Contains(text, syscall.EDQUOT.Error())
}

// checkEtcd only reads. It finds the damage at which etcd would crash, wait for
// ever, or begin anew.
func checkEtcd(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, startedFile)); err != nil {
		return nil
	}
	root := filepath.Join(dir, etcdDir)
	applied, err := readDatabase(layout.ToBackendFileName(root))
	if errors.Is(err, os.ErrPermission) {
		return err
	} else if err != nil {
		return fmt.Errorf("its database is damaged (%w); %s", err, damageAdvice)
	}
	logged, err := readLog(layout.ToWALDir(root))
	if err == nil && logged < applied {
		err = fmt.Errorf("it ends at entry %d, and the database is at %d", logged, applied)
	}
	if err != nil && !errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("its write-ahead log is damaged (%w); %s", err, damageAdvice)
	}
	return err
}

// readDatabase visits every page, and returns the index of the last entry that was applied.
func readDatabase(path string) (applied uint64, err error) {
	if info, err := os.Stat(path); err != nil {
		return 0, err
	} else if info.Size() == 0 {
		return 0, errors.New("it is empty")
	}
	// bbolt trusts its pages, and reads them from mapped memory.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: true})
	if err != nil {
		return 0, err
	}
	defer db.Close()
	err = db.View(func(tx *bbolt.Tx) error {
		if meta := tx.Bucket(schema.Meta.Name()); meta != nil && meta.Get(schema.MetaConsistentIndexKeyName) != nil {
			applied = binary.BigEndian.Uint64(meta.Get(schema.MetaConsistentIndexKeyName))
		}
		// Check would not survive a fault, so this goroutine touches the pages first.
		first := tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(_, _ []byte) error { return nil })
		})
		for problem := range tx.Check() {
			first = cmp.Or(first, problem)
		}
		return first
	})
	return applied, err
}

// readLog returns the index of the last entry. It passes over an end that a crash has
// torn, which etcd repairs.
func readLog(dir string) (logged uint64, err error) {
	if _, err := os.ReadDir(dir); err != nil {
		return 0, err
	}
	snapshots, err := wal.ValidSnapshotEntries(zap.NewNop(), dir)
	if err != nil {
		return 0, err
	} else if len(snapshots) == 0 {
		return 0, errors.New("it has no beginning")
	}
	last := snapshots[len(snapshots)-1]
	log, err := wal.OpenForRead(zap.NewNop(), dir, last)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	_, _, entries, err := log.ReadAll()
	if len(entries) > 0 {
		return entries[len(entries)-1].GetIndex(), err
	}
	return last.GetIndex(), err
}
