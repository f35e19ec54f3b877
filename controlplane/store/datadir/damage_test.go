package datadir

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/warren-rde/warren/test/must"
)

const (
	database = "etcd/member/snap/db"
	logFile  = "etcd/member/wal/0000000000000000-0000000000000000.wal"
)

// used returns a closed directory with 50 keys.
func used(t *testing.T) string {
	path := t.TempDir()
	dir, err := Open(t.Context(), path, slog.New(slog.DiscardHandler))
	must.Do(t, err)
	for i := range 50 {
		_, err = dir.Client.Put(t.Context(), fmt.Sprint("/key/", i), strings.Repeat("x", 1000))
		must.Do(t, err)
	}
	must.Do(t, dir.Close())
	return path
}

func overwrite(offset int64, data []byte) func(string) error {
	return func(path string) error {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = file.WriteAt(data, offset)
		return err
	}
}

func cutAt(size int64) func(string) error {
	return func(path string) error { return os.Truncate(path, size) }
}

func fingerprint(t *testing.T, root string) (all string) {
	must.Do(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		// The log is allocated in advance, so there are 64 MB to stream through a quick sum.
		sum, size := crc32.NewIEEE(), int64(0)
		if !entry.IsDir() {
			file := must.Get(os.DirFS(root).Open(path))(t)
			defer file.Close()
			size = must.Get(io.Copy(sum, file))(t)
		}
		all += fmt.Sprintf("%s %d %x\n", path, size, sum.Sum32())
		return nil
	}))
	return all
}

func TestDamageIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	page := int64(os.Getpagesize())
	for name, tt := range map[string]struct {
		file   string
		damage func(string) error
		want   string
	}{
		"no etcd":        {"etcd", os.RemoveAll, "database"},
		"empty database": {database, cutAt(0), "database"},
		"short database": {database, cutAt(3 * page), "database"},
		"bad pages":      {database, overwrite(2*page, bytes.Repeat([]byte{0xa5}, 1<<20)), "database"},
		"no log":         {filepath.Dir(logFile), os.RemoveAll, "write-ahead log"},
		"short log":      {logFile, cutAt(20_000), "write-ahead log"},
		"bad log":        {logFile, overwrite(20_000, []byte("not what was written")), "write-ahead log"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := used(t)
			must.Do(t, tt.damage(filepath.Join(path, tt.file)))
			before := fingerprint(t, path)
			_, err := Open(t.Context(), path, slog.New(slog.DiscardHandler))
			if text := fmt.Sprint(err); !strings.Contains(text, tt.want+" is damaged") || !strings.Contains(text, "warrend restore") {
				t.Errorf("got %v, want the %s named, and what to do", err, tt.want)
			}
			if after := fingerprint(t, path); after != before {
				t.Errorf("it was\n%sand is now\n%s", before, after)
			}
		})
	}
}

// A loss of power can leave the first sectors of an entry that nobody was told of.
func TestTornEndIsNoDamage(t *testing.T) {
	t.Parallel()
	path := used(t)
	log, err := os.ReadFile(filepath.Join(path, logFile))
	must.Do(t, err)
	end := (len(bytes.TrimRight(log, "\x00")) + 7) &^ 7
	// The entry's length is 4,096, of which one byte has arrived.
	must.Do(t, overwrite(int64(end), []byte{0, 0x10, 0, 0, 0, 0, 0, 0, 8})(filepath.Join(path, logFile)))

	dir, err := Open(t.Context(), path, slog.New(slog.DiscardHandler))
	must.Do(t, err)
	defer dir.Close()
	got, err := dir.Client.Get(t.Context(), "/key/49")
	must.Do(t, err)
	if got.Count != 1 {
		t.Error("the last key is gone")
	}
}

// etcd takes a snapshot every 1,000 entries, and its log then begins there.
func TestSnapshotIsNoDamage(t *testing.T) {
	t.Parallel()
	path := used(t)
	for range 3 {
		dir, err := Open(t.Context(), path, slog.New(slog.DiscardHandler))
		must.Do(t, err)
		var writers sync.WaitGroup
		for range 30 {
			writers.Go(func() {
				for range 25 {
					if _, err := dir.Client.Put(t.Context(), "/key/0", ""); err != nil {
						t.Error(err)
					}
				}
			})
		}
		writers.Wait()
		must.Do(t, dir.Close())
	}
	must.Do(t, checkEtcd(path))
}
