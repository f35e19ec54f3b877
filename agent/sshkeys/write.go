package sshkeys

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// openKeyDir returns a directory that confines all access to the file, and the file's name within
// it. In another user's home, root must not follow that user's links to root's own files.
func openKeyDir(path string) (dir *os.Root, name string, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, "", err
	}
	base := otherUsersHome(path)
	if base == "" {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
		base = filepath.Dir(path)
		err = os.MkdirAll(base, 0o700)
	}
	name, errName := filepath.Rel(base, path)
	if err := cmp.Or(err, errName); err != nil {
		return nil, "", err
	}
	dir, err = os.OpenRoot(base)
	return dir, name, err
}

// makeDirs is like MkdirAll, but gives each new directory the owner of its parent.
func makeDirs(dir *os.Root, name string) error {
	if _, err := dir.Stat(name); !errors.Is(err, fs.ErrNotExist) || name == "." {
		return err
	}
	if err := cmp.Or(makeDirs(dir, filepath.Dir(name)), dir.Mkdir(name, 0o700)); err != nil {
		return err
	}
	return copyOwner(dir, name, filepath.Dir(name))
}

// writeTo replaces the file in one step, so sshd never reads half of it.
func (b *block) writeTo(path string) (wrote bool, _ error) {
	dir, name, err := openKeyDir(path)
	if err != nil {
		return false, err
	}
	defer dir.Close()
	ownerFrom := name // sshd reads the keys as their user, who could not read a file of root's.
	if info, err := dir.Lstat(name); err != nil {
		ownerFrom = filepath.Dir(name)
	} else if !info.Mode().IsRegular() {
		return false, fmt.Errorf("%s is not a plain file, and the agent follows no link of another user's", path)
	}
	old, err := dir.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	text, err := b.mergeInto(string(old))
	if err != nil || text == string(old) {
		return false, err
	}
	if err := makeDirs(dir, filepath.Dir(name)); err != nil {
		return false, err
	}
	tempName := filepath.Join(filepath.Dir(name), ".warren-keys-"+rand.Text())
	temp, err := dir.OpenFile(tempName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return false, err
	}
	defer func() { _ = dir.Remove(tempName) }() // After the rename it is gone.
	_, err = temp.WriteString(text)
	if err := cmp.Or(err, copyOwner(dir, tempName, ownerFrom), temp.Sync(), temp.Close()); err != nil {
		return false, err
	}
	if now, _ := dir.ReadFile(name); string(now) != string(old) {
		return false, errors.New("another program is changing the file")
	}
	err = dir.Rename(tempName, name)
	return err == nil, err
}
