//go:build linux

package workspace

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warren-rde/warren/internal/setup"
)

// A step is a part of the setup that can fail. Of several failures, the status names the first.
type step int

const (
	stepSecrets step = iota
	stepRepo
	stepSubmodules
	stepFile
	stepHome
	stepCreate
	stepStart
	stepDotfilesClone
	stepDotfilesInstall
	stepCount
)

// errAwaitsKey is the failure of a clone to which no ssh agent has been lent yet.
var errAwaitsKey = errors.New("it needs your ssh key")

// report tells the agent how far the setup has come, and logs that.
func (w *workspace) report(state setup.State, message string) {
	if w.config.Setup == nil {
		return
	}
	status := setup.Status{State: state, Message: w.log.Clean(message), Rebuild: w.spec.Rebuild}
	w.mu.Lock()
	isNew := status != w.status
	w.status = status
	w.link.SetStatus(status)
	w.mu.Unlock()
	switch {
	case !isNew:
	case state == setup.Failed:
		w.log.Printf("setup failed: %s", status.Message)
	default:
		w.log.Printf("%s", status.Message)
	}
}

// warn notes something that was left undone, and that does not fail the setup.
func (w *workspace) warn(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	w.mu.Lock()
	isNew := !slices.Contains(w.warnings, text)
	if isNew {
		w.warnings = append(w.warnings, text)
	}
	w.mu.Unlock()
	if isNew {
		w.log.Printf("%s", text)
	}
}

// record keeps the outcome of a step, and reports whether it succeeded.
func (w *workspace) record(s step, err error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.problems[s] = err
	return err == nil
}

func (w *workspace) problem(s step) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.problems[s]
}

// conclude reports the outcome of all steps. A clone that awaits a key comes first, because a client
// that sees it can do something about it.
func (w *workspace) conclude(notes ...string) {
	var failure error
	for s := range stepCount {
		switch err := w.problem(s); {
		case errors.Is(err, errAwaitsKey):
			w.report(setup.NeedsKey, err.Error())
			return
		case failure == nil:
			failure = err
		case err != nil:
			w.log.Printf("also failed: %v", err)
		}
	}
	if failure != nil {
		w.report(setup.Failed, failure.Error())
		w.shell.Notify(w.greeting())
		return
	}
	w.mu.Lock()
	notes = slices.Concat([]string{"the setup is done"}, notes, w.warnings)
	w.mu.Unlock()
	w.report(setup.Done, strings.Join(notes, "; "))
}

// greeting tells someone who opens a terminal why things may be missing.
func (w *workspace) greeting() string {
	w.mu.Lock()
	status := w.status
	w.mu.Unlock()
	const logs = `"warren logs" has the output.`
	switch retry := fmt.Sprintf(`With your ssh agent forwarded if that is needed, "%s clone" tries the clone again.`, w.config.Program); {
	case status.State == setup.Running:
		return fmt.Sprintf("Warren is still setting up this workspace (%s). %s", status.Message, logs)
	case status.State == setup.NeedsKey:
		return fmt.Sprintf("Warren is waiting to go on: %s.\n%s", status.Message, retry)
	case status.State != setup.Failed:
		return ""
	case w.problem(stepRepo) != nil || w.problem(stepDotfilesClone) != nil:
		return fmt.Sprintf("The setup of this workspace failed: %s.\n%s", status.Message, retry)
	case w.problem(stepCreate) != nil || w.problem(stepDotfilesInstall) != nil:
		return fmt.Sprintf("The setup of this workspace failed: %s.\n%s \"%s retry\" runs the command again.", status.Message, logs, w.config.Program)
	case w.problem(stepSubmodules) != nil:
		return fmt.Sprintf("The setup of this workspace failed: %s.", status.Message)
	}
	return fmt.Sprintf("The setup of this workspace failed: %s.\n%s \"warren restart\" tries again.", status.Message, logs)
}
