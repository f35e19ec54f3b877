//go:build linux

package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/warren-rde/warren/agent/workspace/repo"
	"github.com/warren-rde/warren/internal/setup"
)

// maxCrashes bounds the clones during which this process ends. go-git can run out of memory.
const maxCrashes = 3

// cloneAll makes the clones that are missing, and records how that went. A session may be waiting for it.
func (w *workspace) cloneAll(ctx context.Context, session *cloneSession) error {
	w.cloning.Lock()
	defer w.cloning.Unlock()
	if session != nil {
		if w.cloneTried && w.problem(stepRepo) == nil && w.problem(stepDotfilesClone) == nil {
			session.show("There is nothing left to clone.")
			return nil
		}
		defer signal(w.changed)
		w.record(stepSecrets, w.fetchSecrets(ctx)) // The user may have corrected a token.
	} else if w.cloneTried {
		return nil
	}
	w.cloneTried = true
	if w.spec.Inspect {
		w.record(stepRepo, w.cloneForInspection(ctx, session))
	} else if w.record(stepRepo, w.cloneRepo(ctx, session)) {
		w.record(stepDotfilesClone, w.cloneDotfiles(ctx, session))
	}
	return cmp.Or(w.problem(stepRepo), w.problem(stepDotfilesClone))
}

func (w *workspace) cloneRepo(ctx context.Context, session *cloneSession) error {
	dir := w.spec.CloneDir()
	switch {
	case w.spec.Repo == "":
		return nil
	case w.state.Cloned == digest(w.spec.Repo):
		if !isDir(dir) {
			w.warn("the clone is no longer at %s, and is not made again", dir)
		} else if w.thisStart.count("submodules") > 0 && w.problem(stepSubmodules) == nil { // This process has started again since.
			w.lackSubmodules(repo.ErrSubmodules)
		}
		return nil
	case repo.Exists(dir):
		w.keepClone(dir, w.spec.Repo)
		if w.spec.Ref != "" {
			w.warn(`%s is not checked out, because %s was there already; use "git switch"`, w.spec.Ref, dir)
		}
	default:
		if err := w.clone(ctx, repo.Source{URL: w.spec.Repo, Ref: w.spec.Ref}, dir, session); errors.Is(err, repo.ErrSubmodules) {
			w.thisStart.add("submodules")
			w.lackSubmodules(err)
		} else if err != nil {
			return err
		}
	}
	w.state.Cloned = digest(w.spec.Repo)
	w.saveState()
	return nil
}

// lackSubmodules fails this start's setup. The commands still run, because many need no submodule.
func (w *workspace) lackSubmodules(err error) {
	w.record(stepSubmodules, fmt.Errorf(`the repository has been cloned, but %w; run "git submodule update --init --recursive" in the clone`, err))
}

// keepClone warns if the clone that is at dir already is not of url.
func (w *workspace) keepClone(dir, url string) {
	if origin := repo.Origin(dir); origin != url {
		w.warn("%s is a clone of %q already, and stays as it is", dir, repo.Redact(origin))
	}
}

// dotfilesKey stands for the dotfiles' script among the outcomes.
const dotfilesKey = "dotfiles"

func (w *workspace) dotfilesDir() string { return filepath.Join(w.baseEnv["HOME"], "dotfiles") }

func (w *workspace) cloneDotfiles(ctx context.Context, session *cloneSession) error {
	dir := w.dotfilesDir()
	switch {
	case w.spec.Dotfiles == "":
		return nil
	case repo.Exists(dir):
		w.keepClone(dir, w.spec.Dotfiles)
		return nil
	case w.thisContainer.count("cloned", dir) > 0: // The user has removed them.
		return nil
	}
	if err := w.clone(ctx, repo.Source{URL: w.spec.Dotfiles}, dir, session); errors.Is(err, repo.ErrSubmodules) {
		w.warn("your dotfiles have been cloned, but %v", err)
	} else if err != nil {
		return err
	}
	w.thisContainer.add("cloned", dir)
	// A home that is on no volume has lost what the script did in an earlier container.
	delete(w.state.Outcomes, dotfilesKey)
	w.saveState()
	return nil
}

// clone leaves a clone in place if its error is nil or repo.ErrSubmodules.
func (w *workspace) clone(ctx context.Context, source repo.Source, dir string, session *cloneSession) error {
	what := setup.Cloning + repo.Redact(source.URL)
	if session == nil && w.thisStart.count("began", dir)-w.thisStart.count("ended", dir) >= maxCrashes {
		return fmt.Errorf("%s: it was killed %d times, perhaps for lack of memory", what, maxCrashes)
	}
	w.thisStart.add("began", dir)
	defer w.thisStart.add("ended", dir)
	defer debug.FreeOSMemory() // What go-git has used counts against the workspace's limit.

	source.TokenURL, source.Env = w.spec.Repo, toMap(toList(w.environment()))
	var observe func(string)
	if session != nil {
		observe = session.show
		if session.authSock != "" {
			source.Env["SSH_AUTH_SOCK"] = session.authSock
		}
	}
	progress := w.log.Writer("", observe)
	if source.Shallow { // The real clone follows, and two would look like a mistake.
		w.report(setup.Running, "looking for devcontainer.json in "+repo.Redact(source.URL))
		progress.QuietFor(3 * time.Second)
	} else {
		w.report(setup.Running, what)
	}
	err := repo.Clone(ctx, source, dir, progress)
	progress.Flush()
	switch {
	case err == nil, errors.Is(err, repo.ErrSubmodules):
		return err
	case !errors.Is(err, repo.ErrNeedsKey):
	case session == nil:
		err = errAwaitsKey
	case session.authSock == "":
		err = errors.New("it needs your ssh key, and no ssh agent was forwarded; start one, and add your key with ssh-add")
	default:
		err = errors.New(`the server accepted none of the keys in your ssh agent; "ssh-add -l" lists them`)
	}
	return fmt.Errorf("%s: %w", what, err)
}
