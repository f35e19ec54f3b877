package sshconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// Files are where things are, by absolute paths.
type Files struct {
	// Config is the user's own configuration, and Home their home directory.
	Config, Home string
	// Dir is for the key and the generated files.
	Dir string
}

func (f Files) hosts() string   { return filepath.Join(f.Dir, "hosts") }
func (f Files) refresh() string { return filepath.Join(f.Dir, "refresh") }

// SetHosts replaces the hosts that the block brings in.
func (f Files) SetHosts(hosts []Host) error {
	text, err := render(hosts)
	if err != nil {
		return err
	}
	return write(f.hosts(), text)
}

// Install adds the block, or brings it up to date. It reports whether ssh will run
// the command refresh, which should call SetHosts, before it looks up a name that
// ends in Suffix.
func (f Files) Install(refresh []string) (refreshes bool, _ error) {
	text, err := renderRefresh(runtime.GOOS, refresh)
	if refreshes = err == nil; err != nil && !errors.Is(err, errNoRefresh) {
		return false, err
	}
	if err := write(f.refresh(), text); err != nil {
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
	_, err = f.edit(lines)
	return refreshes, err
}

// Remove deletes the block and the generated files, and reports whether there was a
// block. The key stays.
func (f Files) Remove() (bool, error) {
	changed, err := f.edit(nil)
	for _, path := range []string{f.refresh(), f.hosts()} {
		if err == nil {
			err = os.RemoveAll(path)
		}
	}
	return changed, err
}

func (f Files) edit(lines []string) (changed bool, _ error) {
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
	return true, write(f.Config, text)
}

// write replaces a file in one step. It keeps the mode, and links that lead to it.
func write(path string, text []byte) error {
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
		if mode = info.Mode().Perm(); !info.Mode().IsRegular() || mode&0o200 == 0 {
			return fmt.Errorf("%s is read-only, or no regular file; make it writable, or name another with --ssh-config", target)
		}
	}
	return place(target, text, mode, os.Rename)
}

// place writes a temporary file beside path, and has put make it that.
func place(path string, text []byte, mode fs.FileMode, put func(from, to string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	defer os.Remove(file.Name())
	_, err = file.Write(text)
	if err := errors.Join(err, file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return put(file.Name(), path)
}
