//go:build unix

package agent

import (
	"os"
	"path/filepath"
	"syscall"
)

// keepOwner gives a new file the owner of the one that it will replace, or else of its
// directory. sshd reads the keys as their user, who could not read a file of root's.
func keepOwner(file *os.File, path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	info, err := os.Stat(path)
	if err != nil {
		info, err = os.Stat(filepath.Dir(path))
	}
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return file.Chown(int(stat.Uid), int(stat.Gid))
}
