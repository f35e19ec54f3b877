//go:build linux

package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/warren-rde/warren/agent/workspace/devcontainer"
	"github.com/warren-rde/warren/agent/workspace/repo"
	"github.com/warren-rde/warren/internal/setup"
)

// inspectionDir has a checkout that lasts until the image has been built and the real clone made.
func (w *workspace) inspectionDir() string { return filepath.Join(w.stateDir(), "checkout") }

// cloneForInspection makes that checkout, unless there is a real clone with the user's edits.
func (w *workspace) cloneForInspection(ctx context.Context, session *cloneSession) error {
	dir := w.inspectionDir()
	if root := w.checkout().Root; w.spec.Repo == "" || root == w.spec.CloneDir() || root == dir && w.thisStart.count("checkout") > 0 {
		return nil
	}
	if err := errors.Join(w.makeStateDir(), os.RemoveAll(dir)); err != nil {
		return fmt.Errorf("making room for a checkout on the volume: %w", err)
	}
	// The real clone reports the submodules that it lacks.
	if err := w.clone(ctx, repo.Source{URL: w.spec.Repo, Ref: w.spec.Ref, Shallow: true}, dir, session); err != nil && !errors.Is(err, repo.ErrSubmodules) {
		return err
	}
	// The user who removes it is not known yet. Files keep their modes, because a build copies those.
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return os.Chmod(path, 0o777) //nolint:gosec // As above.
	})
	if err != nil {
		return err
	}
	w.state.Inspected = digest(w.spec.Repo)
	w.saveState()
	w.thisStart.add("checkout")
	return nil
}

// replaceInspected puts a link to the clone in the checkout's place. The plan's paths lead there,
// and are used again if the engine loses the image that was built.
func (w *workspace) replaceInspected() {
	dir := w.inspectionDir()
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return
	}
	if err := errors.Join(os.RemoveAll(dir), os.Symlink(w.spec.CloneDir(), dir)); err != nil {
		w.log.Printf("cannot replace the checkout that was inspected: %v", err)
	}
}

// inspect sends the plan, after which the control plane replaces this container.
func (w *workspace) inspect(ctx context.Context) {
	err := w.problem(stepRepo)
	if errors.Is(err, errAwaitsKey) {
		w.conclude()
		return
	}
	if err == nil && w.thisStart.count("checkout") == 0 { // Making the checkout has said so.
		w.report(setup.Running, "looking for devcontainer.json")
	}
	w.cloning.Lock()
	checkout := w.checkout()
	w.cloning.Unlock()
	var plan setup.Plan
	if err == nil && checkout.Root != "" {
		plan, err = devcontainer.Inspect(checkout)
	}
	if err != nil {
		plan = setup.Plan{Error: w.log.Clean(err.Error())}
	}
	plan.Rebuild = w.spec.Rebuild
	w.awaitClients(ctx)
	switch err := w.link.PutPlan(ctx, plan); {
	case ctx.Err() != nil:
	case plan.Error != "":
		w.report(setup.Failed, plan.Error)
	case err != nil:
		w.report(setup.Failed, err.Error())
	default:
		w.report(setup.Running, "waiting for the workspace's own container")
	}
}
