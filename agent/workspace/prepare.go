//go:build linux

package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/warren-rde/warren/agent/workspace/account"
	"github.com/warren-rde/warren/agent/workspace/devcontainer"
	"github.com/warren-rde/warren/agent/workspace/repo"
	"github.com/warren-rde/warren/internal/setup"
)

// prepare does all that may need root, and then becomes the user for good.
func (w *workspace) prepare(ctx context.Context) error {
	given := toMap(w.config.Environ)
	w.imageDir, _ = os.Getwd()
	_ = os.Chdir("/") // The working directory may be in a home that is about to move.
	w.privileged, w.thisStart = isPrivileged(), newJournal(w.config.Scratch)
	w.container.Store(&devcontainer.Container{})

	self, _ := account.Lookup(os.DirFS("/"), strconv.Itoa(os.Getuid()))
	own := w.findUser(given[setup.UserVariable], self)
	w.user = own
	if w.config.Setup != nil {
		w.loadState()
	}
	if w.config.Setup == nil || w.spec.Inspect {
		w.baseEnv = userEnv(given, w.user, "")
	} else {
		w.metadata = w.readLabel(ctx, given)
		w.user = w.findUser(w.wantedUser(), own)
		w.record(stepHome, w.prepareVolume())
		w.baseEnv = userEnv(given, w.user, w.home)
		w.thisContainer = w.openContainerJournal()
		_ = w.load() // The setup reports the error, once it has the clone.
		w.makeLinks()
		w.runEntrypoints(ctx, own, userEnv(given, own, ""))
	}
	w.keepPathInLoginShells()
	return w.become(ctx, self)
}

// isPrivileged reports whether this process may give files to other users, and become one of them.
func isPrivileged() bool {
	const needed = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	var capabilities [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0])
	return os.Getuid() == 0 && err == nil && capabilities[0].Effective&needed == needed
}

// findUser returns the user that spec names, or else fallback. A shell as the wrong user is better than none.
func (w *workspace) findUser(spec string, fallback account.User) account.User {
	if spec == "" {
		return fallback
	}
	user, err := account.Lookup(os.DirFS("/"), spec)
	if err == nil && !w.privileged && int(user.UID) != os.Getuid() {
		err = errors.New("only a container that runs as root can change its user")
	}
	if err != nil {
		w.warn("the user is %s and not %s, because %v", fallback, spec, err)
		return fallback
	}
	return user
}

// checkout is the clone, or until that exists the checkout that was inspected, so that the clone is
// made by the user whom the repository names.
func (w *workspace) checkout() devcontainer.Checkout {
	checkout := devcontainer.Checkout{ID: w.spec.ID}
	if w.spec.Repo == "" {
		return checkout
	}
	switch clone := w.spec.CloneDir(); {
	case repo.Exists(clone) || w.state.Cloned == digest(w.spec.Repo) && isDir(clone):
		checkout.Root, checkout.Folder = clone, clone
	case w.state.Inspected == digest(w.spec.Repo) && repo.Exists(w.inspectionDir()):
		checkout.Root, checkout.Folder = w.inspectionDir(), clone
	}
	return checkout
}

// wantedUser returns remoteUser. It stays the same while the file is broken or the clone is away.
func (w *workspace) wantedUser() string {
	checkout := w.checkout()
	container, err := devcontainer.Load(checkout, w.metadata, nil)
	if err != nil || checkout.Root == "" {
		return cmp.Or(w.state.User, container.User)
	}
	if w.state.User != container.User {
		w.state.User = container.User
		w.saveState()
	}
	return container.User
}

// load reads the settings for sessions and commands.
func (w *workspace) load() error {
	container, err := devcontainer.Load(w.checkout(), w.metadata, toList(w.baseEnv))
	w.container.Store(container)
	w.link.SetPorts(container.Ports)
	return err
}

// makeLinks makes the clone appear where the file expects it, and returns the paths at which it does not.
func (w *workspace) makeLinks() (missing []string) {
	for _, link := range w.container.Load().Links {
		if target, _ := os.Readlink(link.Path); target == link.Target {
			continue
		}
		if w.contained() {
			_ = syscall.Rmdir(link.Path)                    // It removes only an empty directory.
			_ = os.MkdirAll(filepath.Dir(link.Path), 0o755) //nolint:gosec // The link is for every user.
			if os.Symlink(link.Target, link.Path) == nil {
				continue
			}
		}
		missing = append(missing, link.Path)
	}
	return missing
}

// keepPathInLoginShells undoes what the /etc/profile of Debian and Alpine does to PATH. tmux and
// editors start login shells of their own, which would lose the image's tools.
func (w *workspace) keepPathInLoginShells() {
	const script = `# Warren wrote this file, to bring back the PATH that /etc/profile has replaced.
case ":$PATH:" in
*":${` + pathVariable + `:-$PATH}:"*) ;;
*) PATH=$` + pathVariable + `:$PATH ;;
esac
`
	if w.contained() {
		_ = os.WriteFile("/etc/profile.d/00-warren-path.sh", []byte(script), 0o644) //nolint:gosec // Every shell reads it.
	}
}

// become gives up root, unless that is the user.
func (w *workspace) become(ctx context.Context, self account.User) error {
	if !w.privileged || w.user.UID == 0 {
		return nil
	}
	if err := w.link.HandOver(ctx, int(w.user.UID)); err != nil {
		return err
	}
	// Groups that the runtime has added, such as a pod's fsGroup, open the volumes.
	groups, _ := os.Getgroups()
	groups = slices.DeleteFunc(groups, func(gid int) bool { return slices.Contains(self.Groups, uint32(gid)) })
	for _, gid := range w.user.Groups {
		groups = append(groups, int(gid))
	}
	if err := errors.Join(syscall.Setgroups(groups), syscall.Setgid(int(w.user.GID)), syscall.Setuid(int(w.user.UID))); err != nil {
		return fmt.Errorf("becoming the user %s: %w", w.user, err)
	}
	return nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
