//go:build linux

package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/agent/workspace/account"
	"github.com/warren-rde/warren/agent/workspace/home"
	"github.com/warren-rde/warren/agent/workspace/mounts"
	"github.com/warren-rde/warren/internal/atomicfile"
	"github.com/warren-rde/warren/internal/setup"
)

func (w *workspace) owner() home.Owner { return home.Owner{UID: w.user.UID, GID: w.user.GID} }

// prepareVolume makes the home and the directory for clones the user's.
func (w *workspace) prepareVolume() error {
	var err error
	if w.spec.Home != "" {
		w.home = filepath.Clean(w.spec.Home)
	}
	if w.privileged {
		if err = w.handOver(); err != nil {
			err = fmt.Errorf("giving the workspace's files to the user %s: %w", w.user, err)
		}
	} else if clone := w.spec.CloneDir(); w.spec.Repo != "" && isDir(clone) && !isWritable(clone) {
		w.warn("the user %s cannot write to %s, and only a container that starts as root can change that", w.user, clone)
	}
	if w.home == "" {
		return err
	}
	if errHome := w.prepareHome(); errHome != nil {
		err = errors.Join(err, fmt.Errorf("preparing the home directory %s: %w", w.home, errHome))
	}
	if !isWritable(w.home) {
		w.home = ""
	}
	return err
}

// handOver gives the user what the previous container's user left, and what the runtime has made as root.
func (w *workspace) handOver() error {
	mounted, err := mounts.Read()
	if err != nil {
		return err
	}
	directory := w.directory()
	if uid, exists := home.OwnerOf(w.home); exists && uid != w.user.UID {
		// The user may have made more clones beside the first.
		scope := w.home
		if home.Seeded(w.home) && mounted[directory] && directory != "/" && isWithin(w.home, directory) {
			scope = directory
		}
		w.report(setup.Running, "giving the workspace's files to the user "+w.user.String())
		if err := home.HandOver(scope, uid, w.owner(), w.home); err != nil {
			return err
		}
	}
	if w.spec.Repo == "" && !isWithin(w.home, directory) {
		return nil
	}
	if err := errors.Join(home.Make(directory, w.owner()), w.makeStateDir()); err != nil {
		return err
	}
	if info, err := os.Stat(directory); err == nil && info.Mode()&0o002 == 0 && directory != "/" {
		if err := os.Chown(directory, int(w.user.UID), -1); err != nil {
			return err
		}
	}
	if clone := w.spec.CloneDir(); w.spec.Repo != "" {
		if uid, exists := home.OwnerOf(clone); exists && uid != w.user.UID {
			return home.HandOver(clone, uid, w.owner(), clone)
		}
	}
	return nil
}

func (w *workspace) prepareHome() error {
	if isDir(w.home) && !isWritable(w.home) {
		old := w.home
		w.home = fmt.Sprintf("%s-%d", old, w.user.UID)
		w.warn("the home directory is %s, because the user %s cannot write to %s, which stays as it is", w.home, w.user, old)
	}
	if err := home.Make(w.home, w.owner()); err != nil {
		return err
	}
	image := w.user.Home
	if same(image, w.home) {
		return home.Seed("", w.home, w.owner())
	}
	// A system account's home may be / or /bin.
	personal := w.contained() && (image == "/root" || strings.HasPrefix(image, "/home/")) && filepath.Clean(image) == image &&
		!isWithin(w.home, image) && !isWithin(image, w.home) && !isWithin(w.directory(), image)
	seed := ""
	if personal {
		// /home may be a link, and mounts are known by their real paths.
		if parent, err := filepath.EvalSymlinks(filepath.Dir(image)); err == nil {
			image = filepath.Join(parent, filepath.Base(image))
		}
		seed = image
	}
	if err := home.Seed(seed, w.home, w.owner()); err != nil || !w.privileged || !w.contained() || w.user.Name == "" {
		return err
	}
	// OpenSSH and sudo go by /etc/passwd, and the image's PATH and scripts name the home that it has.
	// An entry point may be using that directory, so then only the entry changes.
	if personal && !w.config.Beside {
		err := home.Redirect(image, w.home, w.owner())
		if err == nil {
			return nil
		}
		w.log.Printf("cannot make %s a link to %s: %v", image, w.home, err)
	}
	if err := setPasswdHome(w.user.Name, w.home); err != nil {
		w.warn("/etc/passwd does not name the home directory %s: %v", w.home, err)
	}
	return nil
}

func setPasswdHome(name, dir string) error {
	const path = "/etc/passwd"
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if strings.ContainsAny(dir, ":\n") {
		return errors.New("it cannot hold such a path")
	}
	return atomicfile.Replace(path, []byte(account.WithHome(string(old), name, dir)), 0o644)
}

func isWritable(dir string) bool { return unix.Access(dir, unix.W_OK|unix.X_OK) == nil }

// isWithin reports whether path is dir or lies below it.
func isWithin(path, dir string) bool {
	return path != "" && strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

// same reports whether two paths lead to one file.
func same(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
