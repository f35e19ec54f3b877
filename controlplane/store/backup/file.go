package backup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/term"
)

// CheckTarget says why a backup must not be written to a path, where "-" is standard
// output. It also keeps "backup", typed for "restore", from destroying the last copy.
func CheckTarget(path string) error {
	if path == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
		return errors.New("standard output is a terminal; name a file, or pipe it somewhere")
	} else if _, err := os.Lstat(path); path != "-" && err == nil {
		return fmt.Errorf("%s exists; name a new file", path)
	}
	return nil
}

// WriteFile leaves a whole file or none. The path "-" is standard output.
func (b *Backup) WriteFile(path string) error {
	if path == "-" {
		return b.Write(os.Stdout)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // It matters only after another error.
	if err := b.Write(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// ReadFile is Read for a path, where "-" is standard input.
func ReadFile(path string) (_ *Backup, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	b, err := Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return b, nil
}
