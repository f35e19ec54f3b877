//go:build linux

package workspace

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/warren-rde/warren/agent/workspace/account"
	"github.com/warren-rde/warren/agent/workspace/repo"
	"github.com/warren-rde/warren/internal/setup"
)

// setUp carries out the setup as the user. After a failure it waits for a session to retry the clone.
func (w *workspace) setUp(ctx context.Context) {
	w.record(stepSecrets, w.fetchSecrets(ctx))
	// Without the clone, prepare could only guess at the user.
	guessed := w.spec.Repo != "" && !repo.Exists(w.spec.CloneDir())
	close(w.secretsKnown)
	if !w.spec.Inspect && w.spec.GitName+w.spec.GitEmail != "" {
		if err := repo.SetIdentity(w.environment(), w.spec.GitName, w.spec.GitEmail); err != nil {
			w.warn("Git has not been given your name: %v", err)
		}
	}
	_ = w.cloneAll(ctx, nil) // Its failures are recorded.
	select {
	case <-w.changed: // A session has been first to make the clone.
	default:
	}

	var processes sync.Once
	var commands lifecycle
	for ctx.Err() == nil {
		switch {
		case w.spec.Inspect:
			w.inspect(ctx)
		case w.problem(stepRepo) != nil:
			processes.Do(func() { w.startProcesses(ctx) })
			w.conclude()
		case w.reload(guessed):
			w.report(setup.Running, "starting again with the repository's settings")
			w.awaitClients(ctx)
			w.stop()
		default:
			processes.Do(func() { w.startProcesses(ctx) })
			if notes := w.runLifecycle(ctx, &commands); ctx.Err() == nil {
				w.conclude(notes...)
			}
		}
		select {
		case <-w.changed:
		case <-ctx.Done():
		}
	}
}

func (w *workspace) fetchSecrets(ctx context.Context) error {
	if len(w.spec.Secrets) == 0 {
		return nil
	}
	w.report(setup.Running, "getting the secrets")
	secrets, err := w.link.Secrets(ctx)
	if err != nil {
		return err
	}
	w.allSecrets = slices.AppendSeq(w.allSecrets, maps.Values(secrets))
	w.log.Mask(w.allSecrets)
	w.secrets.Store(&secrets)
	for _, name := range w.spec.Secrets {
		if _, ok := secrets[name]; !ok {
			w.warn("the owner has no secret %s for this workspace", name)
		}
	}
	return nil
}

// reload reads devcontainer.json from the clone. If the clone is new, it may ask for another user, or for
// links that only root can make. reload then reports that the process has to start again.
func (w *workspace) reload(isNew bool) (again bool) {
	w.cloning.Lock()
	defer w.cloning.Unlock()
	w.replaceInspected()
	err := w.load()
	container, missing := w.container.Load(), w.makeLinks()
	if isNew && w.privileged && w.thisStart.count("restart") == 0 {
		user, unknown := account.Lookup(os.DirFS("/"), container.User)
		if unknown == nil && user.UID != w.user.UID || len(missing) > 0 && w.user.UID != 0 {
			w.thisStart.add("restart")
			return true
		}
	}
	w.findUser(container.User, w.user) // It warns of a user who cannot be had.
	if err != nil {
		err = fmt.Errorf("reading the repository's settings: %w", err)
	}
	w.record(stepFile, err)
	for _, path := range missing {
		w.log.Printf("the clone could not be linked to %s", path)
	}
	for _, line := range container.LeftOut {
		w.log.Printf("left out: %s", line)
	}
	return false
}
