package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// A containerState is what the engine has said of a container, updated by what was done to it since.
type containerState struct {
	id     string
	labels map[string]string
	// running is also true while it is paused.
	running, paused bool
	pid             int
	// started and finished are zero if it never has.
	started, finished time.Time
	exitCode          int
	outOfMemory       bool
	tty               bool
	graceSeconds      int
	limits            container.Resources
}

func (c *containerState) name() string { return c.labels[nameLabel] }
func (c *containerState) role() string { return c.labels[roleLabel] }

// containers are a workload's, in the order in which they start.
type containers []*containerState

func (all containers) where(keep func(*containerState) bool) containers {
	return slices.DeleteFunc(slices.Clone(all), func(c *containerState) bool { return !keep(c) })
}

func (all containers) first(match func(*containerState) bool) *containerState {
	if i := slices.IndexFunc(all, match); i >= 0 {
		return all[i]
	}
	return nil
}

func (all containers) named(name string) *containerState {
	return all.first(func(c *containerState) bool { return c.name() == name })
}

func (all containers) withRole(role string) *containerState {
	return all.first(func(c *containerState) bool { return c.role() == role })
}

// members leaves out the agent's container.
func (all containers) members() containers {
	return all.where(func(c *containerState) bool { return c.role() != roleAgent })
}

func (all containers) running() containers {
	return all.where(func(c *containerState) bool { return c.running })
}

// differ reports whether any container has another value for a label.
func (all containers) differ(label, value string) bool {
	return slices.ContainsFunc(all, func(c *containerState) bool { return c.labels[label] != value })
}

// inParallel calls do for every item at once, and joins the errors. One failure cancels no other call.
func inParallel[T any](items []T, do func(T) error) error {
	errs := make([]error, len(items))
	var calls sync.WaitGroup
	for i, item := range items {
		calls.Go(func() { errs[i] = do(item) })
	}
	calls.Wait()
	return errors.Join(errs...)
}

func together(steps ...func() error) error {
	return inParallel(steps, func(step func() error) error { return step() })
}

func ignoreNotFound(err error) error {
	if cerrdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// doing adds what was being done to an error, if there is one.
func doing(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err)
}

// containerName is the engine's name for one of a workload's containers.
func (r *Runtime) containerName(workload types.NamespacedName, container string) string {
	return r.prefix(workload) + "-" + container
}

// list returns a workload's containers that have some more labels, apart from helpers.
func (r *Runtime) list(ctx context.Context, e *engine, name types.NamespacedName, more ...string) (containers, error) {
	listed, err := e.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: withLabels(r.labels(name, more...))})
	if err != nil {
		return nil, fmt.Errorf("listing containers: %w", err)
	}
	var all containers
	for _, c := range listed.Items {
		// A container that somebody has made with "docker commit" and "docker run" has the labels too.
		if c.Labels[roleLabel] != roleHelper && slices.Contains(c.Names, "/"+r.containerName(name, c.Labels[nameLabel])) {
			all = append(all, &containerState{id: c.ID})
		}
	}
	if err := inParallel(all, func(c *containerState) error { return ignoreNotFound(e.inspect(ctx, c)) }); err != nil {
		return nil, fmt.Errorf("inspecting a container: %w", err)
	}
	all = all.where(func(c *containerState) bool { return c.labels != nil })
	order := func(c *containerState) int {
		n, _ := strconv.Atoi(c.labels[orderLabel]) // The Runtime wrote it.
		return n
	}
	slices.SortFunc(all, func(a, b *containerState) int { return cmp.Compare(order(a), order(b)) })
	return all, nil
}

func (e *engine) inspect(ctx context.Context, c *containerState) error {
	result, err := e.ContainerInspect(ctx, c.id, client.ContainerInspectOptions{})
	if err != nil {
		return err
	}
	config, state := result.Container.Config, result.Container.State
	*c = containerState{
		id: c.id, labels: config.Labels, running: state.Running || state.Paused, paused: state.Paused, pid: state.Pid,
		started: parseTime(state.StartedAt), finished: parseTime(state.FinishedAt), exitCode: state.ExitCode, outOfMemory: state.OOMKilled,
		tty: config.Tty, graceSeconds: ptr.Deref(config.StopTimeout, defaultGraceSeconds), limits: result.Container.HostConfig.Resources,
	}
	return nil
}

func parseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text) // Anything else means never.
	return t
}

// remove also removes the unnamed volumes that the container's image asked for.
func (e *engine) remove(ctx context.Context, id string) error {
	_, err := e.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	return doing(ignoreNotFound(err), "removing a container")
}

// kill only saves time. Whatever removes the containers afterwards stops those that still run.
func (e *engine) kill(ctx context.Context, some containers) {
	_ = inParallel(some.running(), func(c *containerState) error {
		_, err := e.ContainerKill(ctx, c.id, client.ContainerKillOptions{Signal: "KILL"})
		return err
	})
}

// withHelper calls use with a container that is never started, through which files can be copied.
func (e *engine) withHelper(ctx context.Context, config *container.Config, host *container.HostConfig, use func(id string) error) error {
	config.Entrypoint, host.NetworkMode = []string{agentProgram}, "none"
	created, err := e.ContainerCreate(ctx, client.ContainerCreateOptions{Config: config, HostConfig: host})
	if err != nil {
		return fmt.Errorf("creating a helper container: %w", err)
	}
	err = use(created.ID)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pingTimeout)
	defer cancel()
	return errors.Join(err, e.remove(ctx, created.ID))
}
