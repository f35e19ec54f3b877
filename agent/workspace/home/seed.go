//go:build linux

// Package home turns a directory on a volume into a user's home. Nothing in it replaces a file, or
// removes one of which there is no other copy.
package home

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/warren-rde/warren/agent/workspace/mounts"
	"github.com/warren-rde/warren/internal/atomicfile"
)

const (
	// seedRecord lists the paths that images have offered to a home.
	seedRecord = ".warren-seeded"
	// seedDepth is how deep the record goes. It reaches a tool in .local/bin, but not a tool's own files.
	seedDepth = 3
	// partialCopy is the name of a file until it is whole.
	partialCopy = ".warren-copying"
)

// An Owner is a user and a group.
type Owner struct{ UID, GID uint32 }

// give does nothing unless this process is root's.
func (o Owner) give(path string) error {
	if os.Getuid() != 0 {
		return nil
	}
	return os.Lchown(path, int(o.UID), int(o.GID))
}

// Seeded reports whether Seed has finished with a home.
func Seeded(home string) bool {
	_, err := os.Lstat(filepath.Join(home, seedRecord))
	return err == nil
}

// Seed copies an image's home, if there is one, into home. Each path is offered once, so a file that
// the user has deleted stays deleted, and a later image adds only what is new in it.
func Seed(image, home string, owner Owner) error {
	mounted, err := mounts.Read()
	if err != nil {
		return err
	}
	record, _ := os.ReadFile(filepath.Join(home, seedRecord))
	offered := map[string]bool{}
	for name := range strings.SplitSeq(string(record), "\x00") {
		offered[name] = true
	}
	known := len(offered)

	err = fs.WalkDir(os.DirFS(image), ".", func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || image == "" {
			return nil
		} else if err != nil || name == "." {
			return err
		}
		from, to, depth := filepath.Join(image, name), filepath.Join(home, name), strings.Count(name, "/")+1
		isNew := !offered[name] && !mounted[from] && name != seedRecord
		if isNew {
			if err := copyMissing(from, to, entry, owner); err != nil {
				return err
			}
			if depth <= seedDepth {
				offered[name] = true
			}
		}
		if !entry.IsDir() {
			return nil
		}
		if info, err := os.Lstat(to); err != nil || !info.IsDir() || mounted[from] || !isNew && depth == seedDepth {
			return fs.SkipDir
		}
		return nil
	})
	if err != nil || len(offered) == known && Seeded(home) {
		return err
	}
	path := filepath.Join(home, seedRecord)
	if err := atomicfile.Replace(path, []byte(strings.Join(slices.Sorted(maps.Keys(offered)), "\x00")), 0o644); err != nil {
		return err
	}
	return owner.give(path)
}

// copyMissing copies a file, a link or an empty directory, unless something is there.
func copyMissing(from, to string, entry fs.DirEntry, owner Owner) error {
	if _, err := os.Lstat(to); err == nil {
		return nil
	}
	info, err := entry.Info()
	switch {
	case err != nil:
	case info.IsDir():
		err = os.Mkdir(to, info.Mode().Perm()|0o700)
	case info.Mode().IsRegular():
		err = copyFile(from, to, info)
	case info.Mode().Type() == fs.ModeSymlink:
		var target string
		if target, err = os.Readlink(from); err == nil {
			err = os.Symlink(target, to)
		}
	default:
		return nil
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil
	} else if err != nil {
		return err
	}
	return owner.give(to)
}

func copyFile(from, to string, info fs.FileInfo) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	partial := filepath.Join(filepath.Dir(to), partialCopy)
	os.Remove(partial)
	target, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	if err := errors.Join(err, target.Chmod(info.Mode().Perm()), target.Close(), os.Chtimes(partial, time.Time{}, info.ModTime())); err != nil {
		os.Remove(partial)
		return err
	}
	return os.Rename(partial, to)
}
