//go:build linux

package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/warren-rde/warren/agent/workspace/mounts"
)

// Redirect replaces an image's home with a link to home, which has been seeded from it. Files of
// which home has no copy are kept beside the link, in a directory whose name ends in .image.
func Redirect(image, home string, owner Owner) error {
	mounted, err := mounts.Read()
	if err != nil {
		return err
	}
	if mounted.Within(image) {
		return fmt.Errorf("a volume is mounted in %s", image)
	}
	// On overlayfs, a directory of the image cannot be renamed, but its files can.
	backup := UnusedName(image + ".image")
	var dirs []string
	//nolint:gosec // Only the workspace's own code could swap a directory for a link, and it would reach only this container.
	err = filepath.WalkDir(image, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case entry.IsDir():
			dirs = append(dirs, path)
			return nil
		}
		name := path[len(image):]
		if isCopy(path, home+name) {
			return os.Remove(path)
		}
		if err := os.MkdirAll(filepath.Dir(backup+name), 0o700); err != nil {
			return err
		}
		return os.Rename(path, backup+name)
	})
	if err != nil {
		return err
	}
	if uid, exists := OwnerOf(backup); exists {
		if err := HandOver(backup, uid, owner, backup); err != nil {
			return err
		}
	}
	for _, dir := range slices.Backward(dirs) {
		if err := os.Remove(dir); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(image), 0o755); err != nil { //nolint:gosec // It is /home.
		return err
	}
	return os.Symlink(home, image)
}

// isCopy recognises the files that Seed has copied, and that have not changed since.
func isCopy(original, other string) bool {
	a, errA := os.Lstat(original)
	b, errB := os.Lstat(other)
	return errA == nil && errB == nil && a.Mode().IsRegular() && b.Mode().IsRegular() &&
		!os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// UnusedName returns path, with a number added if something is there.
func UnusedName(path string) string {
	name := path
	for n := 2; ; n++ {
		if _, err := os.Lstat(name); err != nil {
			return name
		}
		name = fmt.Sprintf("%s.%d", path, n)
	}
}
