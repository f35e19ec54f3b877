//go:build linux

package home

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/warren-rde/warren/agent/workspace/mounts"
)

// OwnerOf returns the user who owns path, if it exists.
func OwnerOf(path string) (uid uint32, exists bool) {
	var stat syscall.Stat_t
	err := syscall.Lstat(path, &stat)
	return stat.Uid, err == nil
}

// HandOver gives to a new owner what the user from owns in dir. It follows no link, and enters no other
// file system. The path last changes hands at the end, so its owner shows whether the work was interrupted.
func HandOver(dir string, from uint32, to Owner, last string) error {
	mounted, err := mounts.Read()
	if err != nil {
		return err
	}
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return ignoreGone(err)
		}
		if uid, exists := OwnerOf(path); exists && uid == from && path != last {
			if err := ignoreGone(to.give(path)); err != nil && !errors.Is(err, syscall.EROFS) {
				return err
			}
		}
		if entry.IsDir() && path != dir && mounted[path] {
			return fs.SkipDir
		}
		return nil
	})
	if err != nil {
		return err
	}
	return to.give(last)
}

func ignoreGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Make creates a directory for its owner, unless it exists.
func Make(dir string, owner Owner) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil { //nolint:gosec // A later image may have another user.
		return err
	}
	return owner.give(dir)
}
