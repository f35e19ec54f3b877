package sshconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/warren-rde/warren/internal/atomicfile"
)

// Files holds the absolute paths that this package works with.
type Files struct {
	// Config is the user's own configuration, and Home their home directory.
	Config, Home string
	// Dir holds the key and the generated files.
	Dir string
}

func (f Files) hosts() string   { return filepath.Join(f.Dir, "hosts") }
func (f Files) refresh() string { return filepath.Join(f.Dir, "refresh") }

// SetHosts replaces the hosts that the block includes.
func (f Files) SetHosts(hosts []Host) error {
	text, err := renderHosts(hosts)
	if err != nil {
		return err
	}
	return replaceFile(f.hosts(), text)
}

// Install adds the block, or brings it up to date. It reports whether ssh will run
// the command refresh, which should call SetHosts, before it looks up a name that
// ends in Suffix.
func (f Files) Install(refresh []string) (refreshes bool, _ error) {
	text, err := renderRefresh(runtime.GOOS, refresh)
	refreshes = err == nil
	if err != nil && !errors.Is(err, errNoRefresh) {
		return false, err
	}
	if err := replaceFile(f.refresh(), text); err != nil {
		return false, err
	}
	// ssh opens the second file when it is done with the first.
	var lines []string
	for _, path := range []string{f.refresh(), f.hosts()} {
		line, err := includeLine(runtime.GOOS, path)
		if err != nil {
			return false, err
		}
		lines = append(lines, line)
	}
	_, err = f.editBlock(lines)
	return refreshes, err
}

// Remove deletes the block and the generated files, and reports whether there was a
// block. The key stays.
func (f Files) Remove() (bool, error) {
	changed, err := f.editBlock(nil)
	for _, path := range []string{f.refresh(), f.hosts()} {
		if err == nil {
			err = os.RemoveAll(path)
		}
	}
	return changed, err
}

func (f Files) editBlock(lines []string) (changed bool, _ error) {
	old, err := os.ReadFile(f.Config)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	text, err := setBlock(old, lines)
	if err != nil {
		return false, fmt.Errorf("left %s as it is: %w", f.Config, err)
	}
	if bytes.Equal(text, old) {
		return false, nil
	}
	return true, replaceFile(f.Config, text)
}

// replaceFile replaces a file in one step. It keeps the file's mode, and symbolic links to it.
func replaceFile(path string, text []byte) error {
	target, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		if link, err := os.Readlink(path); err == nil {
			return fmt.Errorf("%s is a link to %s, which does not exist; create that file first", path, link)
		}
		target = path
	} else if err != nil {
		return err
	}
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(target); err == nil {
		mode = info.Mode().Perm()
		if !info.Mode().IsRegular() || mode&0o200 == 0 {
			return fmt.Errorf("%s is read-only, or no regular file; make it writable, or name another with --ssh-config", target)
		}
	}
	return atomicfile.Replace(target, text, mode)
}
