//go:build unix

package sshkeys

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// otherUsersHome returns the last directory on an absolute path at which ownership passes to a
// user other than root. It returns "" if there is none, or if this process is not root.
func otherUsersHome(path string) (home string) {
	if os.Geteuid() != 0 {
		return ""
	}
	dir, owner := "/", uint32(0)
	for part := range strings.SplitSeq(filepath.Dir(path), "/") {
		dir = filepath.Join(dir, part)
		info, err := os.Lstat(dir)
		if err != nil || home != "" && !info.IsDir() {
			break
		}
		if uid := info.Sys().(*syscall.Stat_t).Uid; info.IsDir() && uid != 0 && uid != owner {
			home, owner = dir, uid
		}
	}
	return home
}

// copyOwner gives the file name the owner of the file ownerFrom, if this process is root.
func copyOwner(dir *os.Root, name, ownerFrom string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	info, err := dir.Stat(ownerFrom)
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return dir.Lchown(name, int(stat.Uid), int(stat.Gid))
}
