//go:build unix

package sshkeys

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestRootWritesKeysAsTheirUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can write for another user")
	}
	const user = 1234
	home, secret := t.TempDir(), filepath.Join(t.TempDir(), "keys")
	if err := errors.Join(os.Chown(home, user, user), os.WriteFile(secret, nil, 0o600),
		os.Symlink(secret, home+"/file"), os.Symlink(filepath.Dir(secret), home+"/dir")); err != nil {
		t.Fatal(err)
	}
	if _, err := blockOf("k 1").writeTo(home + "/.ssh/keys"); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"/.ssh", "/.ssh/keys"} {
		if info, err := os.Stat(home + name); err != nil || info.Sys().(*syscall.Stat_t).Uid != user {
			t.Errorf("%s is not the user's: %v", name, err)
		}
	}
	for _, name := range []string{"/file", "/dir/keys"} {
		_, err := blockOf("k 1").writeTo(home + name)
		if text, _ := os.ReadFile(secret); err == nil || len(text) > 0 {
			t.Errorf("through %s root's file got %q, with %v", name, text, err)
		}
	}
}
