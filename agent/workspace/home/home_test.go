//go:build linux

package home

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warren-rde/warren/test/must"
)

func write(t *testing.T, dir string, files ...string) {
	t.Helper()
	for _, file := range files {
		name, text, _ := strings.Cut(file, "=")
		must.Do(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must.Do(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}

func expectFiles(t *testing.T, dir, want string) {
	t.Helper()
	var files []string
	must.Do(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && name != seedRecord {
			files = append(files, name+"="+string(must.Get(os.ReadFile(filepath.Join(dir, name)))(t)))
		}
		return err
	}))
	if got := strings.Join(files, " "); got != want {
		t.Errorf("the files are\n%s\nwant\n%s", got, want)
	}
}

func TestSeedAndRedirect(t *testing.T) {
	home, first, second := t.TempDir(), filepath.Join(t.TempDir(), "ann"), filepath.Join(t.TempDir(), "bob")
	write(t, home, ".profile=mine")
	write(t, first, ".profile=first", ".bashrc=first", ".local/bin/a=first", ".nvm/versions/node/v1=first")
	must.Do(t, os.Symlink(".profile", filepath.Join(first, "link")))
	must.Do(t, Seed(first, home, Owner{}))
	must.Do(t, Redirect(first, home, Owner{}))
	expectFiles(t, first, ".bashrc=first .local/bin/a=first .nvm/versions/node/v1=first .profile=mine link=mine")
	expectFiles(t, first+".image", ".profile=first link=first")

	// A later image adds its new tool, but neither restores what was deleted nor mixes two versions.
	must.Do(t, os.Remove(filepath.Join(home, ".bashrc")))
	write(t, second, ".bashrc=second", ".local/bin/a=second", ".local/bin/b=second", ".nvm/versions/node/v2=second")
	must.Do(t, Seed(second, home, Owner{}))
	expectFiles(t, home, ".local/bin/a=first .local/bin/b=second .nvm/versions/node/v1=first .profile=mine link=mine")
}

func TestSeedFollowsNoLink(t *testing.T) {
	home, image, elsewhere := t.TempDir(), t.TempDir(), t.TempDir()
	write(t, image, ".config/tool=image")
	must.Do(t, os.Symlink(elsewhere, filepath.Join(home, ".config")))
	must.Do(t, Seed(image, home, Owner{}))
	expectFiles(t, elsewhere, "")
}
