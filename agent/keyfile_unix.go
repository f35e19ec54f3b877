//go:build unix

package agent

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// foreignHome returns, for root, the directory at which an absolute path last passes into
// the hands of another user, or "".
func foreignHome(path string) (home string) {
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

// copyOwner, for root, gives a file the owner of its model.
func copyOwner(dir *os.Root, name, model string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	info, err := dir.Stat(model)
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return dir.Lchown(name, int(stat.Uid), int(stat.Gid))
}
