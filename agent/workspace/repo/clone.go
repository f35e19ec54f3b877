//go:build linux

package repo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/go-git/go-git/v5/config"

	"github.com/warren-rde/warren/agent/workspace/mounts"
)

// A Source is what to clone.
type Source struct {
	URL string
	// Ref is a branch or a tag. The default is the repository's default branch.
	Ref string
	// Shallow leaves out the history.
	Shallow bool
	// TokenURL is the repository to whose host GIT_TOKEN belongs.
	TokenURL string
	// Env is the user's environment, which has the tokens, HOME and SSH_AUTH_SOCK.
	Env map[string]string
}

func (s Source) tokens() []token { return tokens(s.TokenURL, s.Env) }

// ErrSubmodules says that a clone is in place, but lacks some of its submodules.
var ErrSubmodules = errors.New("its submodules could not all be cloned")

// A cloner is Git or go-git.
type cloner interface {
	clone(ctx context.Context, dir string) error
	submodules(ctx context.Context, dir string) error
}

// A clone is made under the first name, and has the second while its files are moved into a
// directory that existed before.
const unfinished, finished = ".warren-cloning", ".warren-cloned"

// Exists reports whether dir has a whole clone.
func Exists(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	_, moving := os.Lstat(filepath.Join(dir, finished))
	return err == nil && moving != nil
}

// Origin returns the URL from which a clone fetches, or "" if that is not known.
func Origin(dir string) string {
	text, _ := os.ReadFile(filepath.Join(dir, ".git", "config"))
	settings := config.NewConfig()
	if settings.Unmarshal(text) != nil || settings.Remotes["origin"] == nil || len(settings.Remotes["origin"].URLs) == 0 {
		return ""
	}
	return settings.Remotes["origin"].URLs[0]
}

// Clone makes a clone at dir, unless there is one. It never replaces a file, and the next call redoes
// the work of one that was interrupted. Its errors do not name the repository.
func Clone(ctx context.Context, source Source, dir string, progress io.Writer) error {
	if Exists(dir) {
		return nil
	}
	if _, err := os.Lstat(filepath.Join(dir, finished)); err == nil {
		return moveIn(filepath.Join(dir, finished), dir)
	}
	u, err := parseURL(source.URL)
	if err != nil {
		return err
	}
	if strings.HasPrefix(source.Ref, "-") || strings.ContainsFunc(source.Ref, unicode.IsControl) {
		return fmt.Errorf("%q is not the name of a branch or tag", source.Ref)
	}
	// An engine makes the directory if a volume is mounted in it.
	_, err = os.Lstat(dir)
	existed := err == nil
	staging := filepath.Join(filepath.Dir(dir), unfinished+"-"+filepath.Base(dir))
	if existed {
		staging = filepath.Join(dir, unfinished)
	}
	if err := os.RemoveAll(staging); err != nil {
		return fmt.Errorf("removing an interrupted clone: %w", err)
	}
	if existed && hasFiles(dir) {
		return fmt.Errorf("%s has files but is not a clone; move them away", dir)
	}
	if err := os.MkdirAll(staging, 0o755); err != nil { //nolint:gosec // The next rebuild reads it as another user.
		return err
	}
	defer os.RemoveAll(staging)

	output := &tail{to: progress}
	var tool cloner = goGit{source, output}
	if hasGit(u.Scheme) {
		tool = gitProgram{source, output}
	}
	if err := tool.clone(ctx, staging); err != nil {
		return explain(source, u, output.String()+"\nerror: "+err.Error())
	}
	output.text = nil
	var incomplete error
	if info, err := os.Lstat(filepath.Join(staging, ".gitmodules")); err == nil && info.Mode().IsRegular() {
		if err := tool.submodules(ctx, staging); err != nil {
			incomplete = fmt.Errorf("%w: %s", ErrSubmodules, cause(output.String()+"\nerror: "+err.Error()))
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := publish(staging, dir, existed); err != nil {
		return err
	}
	return incomplete
}

// hasGit reports whether the image's own programs can clone over a protocol.
func hasGit(protocol string) bool {
	if _, err := exec.LookPath("git"); err != nil || protocol != "ssh" {
		return err == nil
	}
	_, missing := exec.LookPath("ssh")
	_, nameless := user.LookupId(strconv.Itoa(os.Getuid())) // OpenSSH refuses to run for such a user.
	return missing == nil && nameless == nil
}

// hasFiles reports whether there is anything below dir but directories and other file systems.
func hasFiles(dir string) (found bool) {
	mounted, _ := mounts.Read()
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err == nil && path != dir && mounted[path]:
			if entry.IsDir() {
				return fs.SkipDir
			}
		case err != nil || !entry.IsDir():
			found = true
			return fs.SkipAll
		}
		return nil
	})
	return found
}

func publish(staging, dir string, existed bool) error {
	if !existed {
		return os.Rename(staging, dir) // It refuses to replace a directory.
	}
	if err := os.Rename(staging, filepath.Join(dir, finished)); err != nil {
		return err
	}
	return moveIn(filepath.Join(dir, finished), dir)
}

// moveIn moves what is in from to the directory to, and removes from. What is in to already stays,
// and what a mount would hide is dropped.
func moveIn(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		source, target := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		switch info, missing := os.Lstat(target); {
		case missing != nil:
			err = os.Rename(source, target)
		case info.IsDir() && entry.IsDir():
			err = moveIn(source, target)
		}
		if err != nil && !errors.Is(err, syscall.EXDEV) {
			return err
		}
	}
	return os.RemoveAll(from)
}

// A tail passes output on, and remembers its end.
type tail struct {
	to   io.Writer
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.text = append(t.text, p...)
	t.text = t.text[max(len(t.text)-8<<10, 0):]
	return t.to.Write(p)
}

func (t *tail) String() string { return string(t.text) }
