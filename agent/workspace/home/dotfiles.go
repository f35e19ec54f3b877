//go:build linux

package home

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// InstallScript returns the first script in a clone of dotfiles that Codespaces would run, if there is one.
func InstallScript(dotfiles string) string {
	for _, name := range []string{"install.sh", "install", "bootstrap.sh", "bootstrap", "script/bootstrap", "setup.sh", "setup", "script/setup"} {
		if info, err := os.Stat(filepath.Join(dotfiles, name)); err == nil && info.Mode().IsRegular() {
			return filepath.Join(dotfiles, name)
		}
	}
	return ""
}

// LinkDotfiles links the entries of a clone whose names begin with a dot into home, once. A file that is
// in the way is renamed, and a directory that both have is merged.
func LinkDotfiles(dotfiles, home string, log io.Writer) error {
	done := filepath.Join(dotfiles, ".git", "warren-linked")
	if _, err := os.Lstat(done); err == nil {
		return nil
	}
	err := linkAll(dotfiles, home, log, func(name string) bool { return strings.HasPrefix(name, ".") && name != ".git" })
	if err != nil {
		return err
	}
	return os.WriteFile(done, nil, 0o600)
}

func linkAll(from, to string, log io.Writer, wanted func(name string) bool) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		source, link := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		if target, _ := os.Readlink(link); target == source || !wanted(entry.Name()) {
			continue
		}
		switch info, err := os.Lstat(link); {
		case err != nil:
		case info.IsDir() && entry.IsDir():
			if err := linkAll(source, link, log, func(string) bool { return true }); err != nil {
				return err
			}
			continue
		default:
			backup := UnusedName(link + ".backup")
			if err := os.Rename(link, backup); err != nil {
				return err
			}
			fmt.Fprintf(log, "Kept the old %s as %s\n", link, backup)
		}
		if err := os.Symlink(source, link); err != nil {
			return err
		}
	}
	return nil
}
