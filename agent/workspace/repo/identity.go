//go:build linux

package repo

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/go-git/go-git/v5/plumbing/format/config"

	"github.com/warren-rde/warren/internal/atomicfile"
)

// SetIdentity gives Git the user's name and address, where the user has set none. They go at the top of
// ~/.config/git/config, so that anything else in that file or in ~/.gitconfig wins, now or later.
func SetIdentity(env map[string]string, name, email string) error {
	path := filepath.Join(cmp.Or(env["XDG_CONFIG_HOME"], filepath.Join(env["HOME"], ".config")), "git", "config")
	mode := fs.FileMode(0o644)
	if info, err := os.Lstat(path); err == nil {
		if mode = info.Mode(); !mode.IsRegular() { // It is a link into the user's dotfiles.
			return nil
		}
	}
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	has, missing := config.New(), config.New()
	if err := config.NewDecoder(bytes.NewReader(old)).Decode(has); err != nil {
		return err
	}
	for _, option := range []config.Option{{Key: "name", Value: name}, {Key: "email", Value: email}} {
		if option.Value != "" && !strings.ContainsFunc(option.Value, unicode.IsControl) && !has.Section("user").HasOption(option.Key) {
			missing.Section("user").AddOption(option.Key, option.Value)
		}
	}
	if len(missing.Sections) == 0 {
		return nil
	}
	var text bytes.Buffer
	if err := config.NewEncoder(&text).Encode(missing); err != nil {
		return err
	}
	return atomicfile.Replace(path, append(text.Bytes(), old...), mode)
}
