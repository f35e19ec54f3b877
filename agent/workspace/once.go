//go:build linux

package workspace

import (
	"context"
	"fmt"
)

// The create commands and the dotfiles' script may overwrite what the user has edited since, as
// "cp .env.example .env" does. So each runs once for each rebuild, however it ends and however many
// pods that rebuild has, and again only if the user asks.

// An outcome is how such a command has ended.
type outcome string

const (
	succeeded outcome = "succeeded"
	failed    outcome = "failed"
)

// once calls run, unless that has been done for the key. what names it for people.
func (w *workspace) once(ctx context.Context, key, what string, retry bool, run func() error) error {
	switch before, here := w.outcomeOf(key); {
	case before == succeeded:
		if !here {
			w.warn("%s ran in an earlier container, so what it installed outside the volumes is gone", what)
		}
		return nil
	case before == failed && !retry:
		return fmt.Errorf("%s has failed before, and is not repeated unless you ask", what)
	}
	err := run()
	switch {
	case err == nil:
		w.setOutcome(key, succeeded)
	case ctx.Err() == nil: // One that was interrupted runs again.
		w.setOutcome(key, failed)
	}
	return err
}

// outcomeOf returns "" for what has not run. The container's journal stands in for a volume that cannot be written.
func (w *workspace) outcomeOf(key string) (_ outcome, inThisContainer bool) {
	for _, o := range []outcome{succeeded, failed} {
		if w.thisContainer.count(key, string(o)) > 0 {
			return o, true
		}
	}
	w.cloning.Lock()
	defer w.cloning.Unlock()
	return w.state.Outcomes[key], false
}

func (w *workspace) setOutcome(key string, o outcome) {
	w.thisContainer.add(key, string(o))
	w.cloning.Lock()
	defer w.cloning.Unlock()
	if w.state.Outcomes == nil {
		w.state.Outcomes = map[string]outcome{}
	}
	w.state.Outcomes[key] = o
	w.saveState()
}
