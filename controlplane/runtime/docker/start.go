package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/controlplane/runtime"
)

// A container that ends within shortRun is started again after a delay that doubles up to maxBackOff.
// Once that has happened twice, it must stay up for steadyRun to count as recovered.
const (
	shortRun   = time.Minute
	steadyRun  = 10 * time.Second
	maxBackOff = 5 * time.Minute
)

// A start is the last attempt to start a container that has not been stopped on purpose since.
type start struct {
	at time.Time
	// crashes counts the short runs or failed starts in a row before this one.
	crashes int
	// problem is why this attempt failed, or else why the one before it did.
	problem *runtime.Problem
	failed  bool
}

// startAll starts what does not run, as a pod would, and returns why the workload is not ready.
func (w *worker) startAll(ctx context.Context, p *pod) error {
	if err := w.startAgent(ctx, p); err != nil {
		return err
	}
	agent := w.containers.withRole(roleAgent)
	var rest containers
	for _, c := range w.containers.members() {
		switch c.role() {
		case roleInit:
			if !c.running && c.exitCode == 0 && c.started.After(agent.started) {
				continue
			}
			return cmp.Or(w.keepUp(ctx, containers{c}), error(runtime.Problemf(runtime.ReasonStarting, "Waiting for the init container %s to finish", c.name())))
		case roleInitSidecar:
			if err := w.keepUp(ctx, containers{c}); err != nil {
				return err
			}
		default:
			rest = append(rest, c)
		}
	}
	return w.keepUp(ctx, rest)
}

// keepUp starts those of some members that do not run, unless they have to wait.
func (w *worker) keepUp(ctx context.Context, members containers) error {
	var errs []error
	var due containers
	for _, c := range members {
		if c.running {
			continue
		}
		if err := w.backOff(c); err != nil {
			errs = append(errs, err)
		} else {
			due = append(due, c)
		}
	}
	if len(due) > 0 {
		w.progress("The container is starting")
		if w.engine.podman {
			errs = append(errs, w.startOnPodman(ctx, due))
		} else {
			errs = append(errs, w.startEach(ctx, due, w.startContainer))
		}
	}
	for _, c := range members.running() {
		if last := w.starts[c.id]; last != nil && last.crashes >= 2 && time.Since(last.at) < steadyRun {
			w.wakeBy(last.at.Add(steadyRun))
			errs = append(errs, last.problem)
		}
	}
	return errors.Join(errs...)
}

// crashes returns how often in a row a container that does not run has failed, how it last did, and when.
func (w *worker) crashes(c *containerState) (count int, problem *runtime.Problem, at time.Time) {
	last := w.starts[c.id]
	switch {
	case last == nil:
		return 0, nil, at
	case last.failed:
		return last.crashes + 1, last.problem, last.at
	case c.finished.Sub(last.at) >= shortRun:
		return 0, nil, at
	}
	how := fmt.Sprintf("exiting with status %d", c.exitCode)
	if c.outOfMemory {
		how = "running out of memory"
	}
	return last.crashes + 1, runtime.Problemf(runtime.ReasonCrashLoop, "The container %s keeps %s; see warren logs %s -n %s -c %[1]s --previous",
		c.name(), how, w.name.Name, w.name.Namespace), c.finished
}

// backOff returns a Problem while a container must wait to be started again. After its first exit it need not.
func (w *worker) backOff(c *containerState) error {
	count, problem, at := w.crashes(c)
	if count == 0 || count == 1 && problem.Reason == runtime.ReasonCrashLoop {
		return nil
	}
	due := at.Add(min(time.Second<<min(count-1, 10), maxBackOff))
	if !time.Now().Before(due) {
		return nil
	}
	w.wakeBy(due)
	return problem
}

// startEach starts containers at once, and records the attempts.
func (w *worker) startEach(ctx context.Context, due containers, how func(context.Context, *containerState) error) error {
	for _, c := range due {
		count, problem, _ := w.crashes(c)
		w.starts[c.id] = &start{at: time.Now(), crashes: count, problem: problem}
	}
	defer w.stale.Store(true)
	return inParallel(due, func(c *containerState) error {
		attempt := w.starts[c.id]
		if err := how(ctx, c); err != nil {
			attempt.failed, attempt.problem = true, runtime.Problemf(runtime.ReasonContainerError, "The container %s cannot start: %v", c.name(), err)
			if client.IsErrConnectionFailed(err) {
				return err
			}
			w.wake() // The next sync finds how long to wait.
			return attempt.problem
		}
		c.running, c.started = true, time.Now()
		if c.role() == roleAgent {
			return doing(w.engine.inspect(ctx, c), "inspecting the agent's container") // Members' times are compared with its.
		}
		return nil
	})
}

func (w *worker) startContainer(ctx context.Context, c *containerState) error {
	_, err := w.engine.ContainerStart(ctx, c.id, client.ContainerStartOptions{})
	return err
}
