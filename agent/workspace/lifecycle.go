//go:build linux

package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/warren-rde/warren/agent/workspace/account"
	"github.com/warren-rde/warren/agent/workspace/devcontainer"
	"github.com/warren-rde/warren/agent/workspace/home"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/setup"
)

// startTimeout is how long a command that runs at each start is waited for. People put servers there.
const startTimeout = 10 * time.Second

// lifecycle is what runLifecycle remembers between calls.
type lifecycle struct {
	started  chan struct{} // closed when postStartCommand has ended; nil until it begins
	attaches sync.Once
}

// runLifecycle runs the commands that have not run yet, in the order of the dev container CLI. It returns
// notes for the status.
func (w *workspace) runLifecycle(ctx context.Context, l *lifecycle) (notes []string) {
	container := w.container.Load()
	env := sync.OnceValue(func() map[string]string { return w.probedEnvironment(ctx) })
	announce := func(text string) { w.report(setup.Running, text) }
	create := slices.Concat(container.OnCreate, container.UpdateContent, container.PostCreate)
	retry := w.retry.Swap(false)
	if retry || w.problem(stepCreate) == nil {
		w.record(stepCreate, eachStep(create, func(key string, s devcontainer.Step) error {
			return w.once(ctx, key, s.Name, retry, func() error { return w.runStep(ctx, s, env, announce) })
		}))
	}
	if w.spec.Dotfiles != "" && w.problem(stepDotfilesClone) == nil && (retry || w.problem(stepDotfilesInstall) == nil) {
		w.record(stepDotfilesInstall, w.installDotfiles(ctx, env, retry))
	}
	if w.problem(stepCreate) != nil || ctx.Err() != nil {
		return nil
	}
	if !w.runPostStart(ctx, l, container) {
		notes = append(notes, "postStartCommand is still running")
	}
	if w.problem(stepStart) == nil {
		l.attaches.Do(func() { w.tasks.Go(func() { w.runPostAttach(ctx, container.PostAttach) }) })
	}
	return notes
}

// eachStep calls do with each step, and a key that tells it from the others. It stops at the first failure.
func eachStep(steps []devcontainer.Step, do func(key string, s devcontainer.Step) error) error {
	seen := map[string]int{}
	for _, s := range steps {
		seen[s.Name]++ // An image's label can have several steps of one name.
		if err := do(fmt.Sprintf("%s %d", s.Name, seen[s.Name]), s); err != nil {
			return err
		}
	}
	return nil
}

func (w *workspace) runStep(ctx context.Context, s devcontainer.Step, env func() map[string]string, announce func(string)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	announce("running " + s.Name)
	var running sync.WaitGroup
	errs := make([]error, len(s.Commands))
	for i, c := range s.Commands {
		what := s.Name
		if c.Name != "" {
			what += fmt.Sprintf(" (%s)", c.Name)
		}
		running.Go(func() {
			errs[i] = failure(what, w.run(ctx, command{name: c.Name, args: c.Args, env: env(), dir: w.workDir()}))
		})
	}
	running.Wait()
	return cmp.Or(append(errs, ctx.Err())...)
}

// runPostStart reports whether the commands have ended. If they end later, the setup is told.
func (w *workspace) runPostStart(ctx context.Context, l *lifecycle, container *devcontainer.Container) (ended bool) {
	if l.started == nil {
		if len(container.PostStart) > 0 {
			w.report(setup.Running, "running postStartCommand")
		}
		l.started = make(chan struct{})
		w.tasks.Go(func() {
			defer close(l.started)
			env := sync.OnceValue(func() map[string]string { return w.probedEnvironment(ctx) })
			w.record(stepStart, eachStep(container.PostStart, func(key string, s devcontainer.Step) (err error) {
				if w.thisStart.count(key) > 0 {
					return nil
				}
				if err = w.runStep(ctx, s, env, func(string) {}); err == nil {
					w.thisStart.add(key)
				}
				return err
			}))
		})
	}
	var timeout <-chan time.Time
	if container.WaitFor != "postStartCommand" && container.WaitFor != "postAttachCommand" {
		timeout = time.After(startTimeout)
	}
	select {
	case <-l.started:
		return true
	case <-timeout:
		w.tasks.Go(func() {
			<-l.started
			signal(w.changed)
		})
		return false
	}
}

// runPostAttach runs the steps whenever a client connects while no other is connected.
func (w *workspace) runPostAttach(ctx context.Context, steps []devcontainer.Step) {
	for len(steps) > 0 {
		select {
		case <-w.attach:
		case <-ctx.Done():
			return
		}
		env := sync.OnceValue(func() map[string]string { return w.probedEnvironment(ctx) })
		err := eachStep(steps, func(_ string, s devcontainer.Step) error {
			return w.runStep(ctx, s, env, func(text string) { w.log.Printf("%s", text) })
		})
		if err != nil && ctx.Err() == nil {
			w.log.Printf("%v", err)
			w.shell.Notify(w.log.Clean(err.Error()) + `. "warren logs" has the output.`)
		}
	}
}

// runEntrypoints runs the features' entry points as the container's own user, at each start.
func (w *workspace) runEntrypoints(ctx context.Context, user account.User, env map[string]string) {
	scripts := w.container.Load().Entrypoints
	if len(scripts) == 0 || w.thisStart.count("entrypoints") > 0 {
		return
	}
	w.thisStart.add("entrypoints")
	w.report(setup.Running, "running the features' entry points")
	var as *syscall.Credential
	if int(user.UID) != os.Getuid() {
		as = &syscall.Credential{Uid: user.UID, Gid: user.GID, Groups: user.Groups}
	}
	for _, script := range scripts {
		// Nothing waits for one that runs on, because this process may no longer be able to end it.
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			if err := w.run(ctx, command{args: []string{"/bin/sh", "-c", script}, env: env, dir: "/", user: as}); err != nil && ctx.Err() == nil {
				w.warn("%v", failure("the entry point "+script, err))
			}
		}()
		select {
		case <-ended:
		case <-time.After(startTimeout):
		}
	}
}

// installDotfiles runs the dotfiles' script, or links them if they have none.
func (w *workspace) installDotfiles(ctx context.Context, env func() map[string]string, retry bool) error {
	dir := w.dotfilesDir()
	if !isDir(dir) { // The user has removed them.
		return nil
	}
	script := home.InstallScript(dir)
	if script == "" {
		if err := home.LinkDotfiles(dir, w.baseEnv["HOME"], w.log.Writer("", nil)); err != nil {
			return fmt.Errorf("linking your dotfiles: %w", err)
		}
		return nil
	}
	return w.once(ctx, dotfilesKey, script, retry, func() error {
		w.report(setup.Running, "installing your dotfiles")
		if info, err := os.Stat(script); err == nil {
			_ = os.Chmod(script, info.Mode()|0o100) // If this fails, so does running it.
		}
		// A shell runs a script that has no #! line itself.
		return failure(script, w.run(ctx, command{args: []string{"/bin/sh", "-c", `"$0"`, script}, env: env(), dir: dir}))
	})
}

// startProcesses keeps the setup's background processes running.
func (w *workspace) startProcesses(ctx context.Context) {
	for _, process := range w.spec.Processes {
		if len(process.Command) == 0 {
			continue
		}
		w.tasks.Go(func() {
			name := cmp.Or(process.Name, process.Command[0])
			for retry := (backoff.Backoff{Min: time.Second, Max: time.Minute}); ; {
				began := time.Now()
				err := w.run(ctx, command{name: name, args: process.Command, env: w.probedEnvironment(ctx), dir: w.workDir()})
				if ctx.Err() != nil {
					return
				}
				if time.Since(began) > retry.Max {
					retry.Reset()
				}
				delay := retry.Next()
				w.log.Printf("%v; starting it again in %v", cmp.Or(failure(name, err), fmt.Errorf("%s has ended", name)), delay.Round(100*time.Millisecond))
				if !backoff.Sleep(ctx, delay) {
					return
				}
			}
		})
	}
}
