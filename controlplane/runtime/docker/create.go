package docker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/runtime/docker/internal/helper"
)

// isOutdated reports whether the containers were made for another spec.
func (w *worker) isOutdated(p *pod) bool {
	agent := w.containers.withRole(roleAgent)
	return w.containers.members().differ(specLabel, p.digest()) || agent != nil && agent.labels[specLabel] != w.runtime.agentDigest(p)
}

// mustReplace reports whether the members are to be made anew. That loses what was installed in them,
// so it happens only if the user asks, or there is nothing to lose.
func (w *worker) mustReplace(p *pod) bool {
	if w.containers.members().first(func(c *containerState) bool { return runtime.AsksForRebuild(p.rebuild(), c.labels[rebuildLabel]) }) != nil {
		return true
	}
	// The engine cannot join a container to another agent than its first.
	unfit := w.containers.withRole(roleAgent) == nil || w.isOutdated(p)
	own := w.containers.withRole(roleWorkload)
	return unfit && (own == nil || own.started.IsZero() || own.labels[inspectLabel] == "true")
}

// create makes the containers that are missing, or are to be replaced. It removes nothing until all
// the new images are there.
func (w *worker) create(ctx context.Context, p *pod) (err error) {
	replace := w.mustReplace(p)
	if !replace && w.containers.withRole(roleAgent) == nil {
		return outOfDate(p, "The container cannot run again, because somebody has removed its agent's")
	}
	missing := slices.ContainsFunc(p.members, func(m member) bool { return w.containers.named(m.Name) == nil })
	if !replace && (!missing || w.isOutdated(p)) {
		return nil
	}
	w.progress("The container is being created")
	t := translation{Runtime: w.runtime, pod: p, podman: w.engine.podman}
	if t.agentImage, err = w.runtime.agentImage(ctx, w.engine); err != nil {
		return doing(err, "making the agent's image")
	}
	if err := together(func() error { return w.ensureNetwork(ctx) }, func() error { return w.ensureVolumes(ctx, t) }); err != nil {
		return err
	}
	images, err := w.engine.images.Prepare(ctx, t.imageRequest())
	if err != nil {
		return doing(err, "preparing the images")
	}
	images = slices.Concat(images[1:], images[:1]) // This is the members' order.
	for n := range p.members {
		if _, err := t.memberOptions(n, images[n], ""); err != nil {
			return err
		}
	}

	defer w.stale.Store(true)
	if replace {
		if err := w.removeOld(ctx, t); err != nil {
			return err
		}
	}
	agent := w.containers.withRole(roleAgent)
	if agent == nil {
		if agent, err = w.createContainer(ctx, t.agentOptions()); err != nil {
			return err
		}
		w.containers = slices.Insert(w.containers, 0, agent)
	}
	made, agentID := make(containers, len(p.members)), agent.id
	steps := []func() error{func() error { return w.startAgent(ctx, p) }}
	for n, m := range p.members {
		if made[n] = w.containers.named(m.Name); made[n] == nil {
			steps = append(steps, func() error {
				options, err := t.memberOptions(n, images[n], agentID)
				if err == nil {
					made[n], err = w.createContainer(ctx, options)
				}
				return err
			})
		}
	}
	err = together(steps...)
	if !slices.Contains(made, nil) {
		w.containers = append(containers{agent}, made...)
	}
	return err
}

func (w *worker) createContainer(ctx context.Context, options client.ContainerCreateOptions) (*containerState, error) {
	name := options.Config.Labels[nameLabel]
	created, err := w.engine.ContainerCreate(ctx, options)
	switch {
	case err == nil:
	case cerrdefs.IsConflict(err) || strings.Contains(err.Error(), "name is already in use"):
		return nil, runtime.Problemf(runtime.ReasonNotOwned, "The engine has a container named %s that Warren did not make; remove or rename it", options.Name)
	case cerrdefs.IsInvalidArgument(err):
		return nil, runtime.Problemf(runtime.ReasonRejected, "The engine refused the container %s: %v", name, err)
	default:
		return nil, fmt.Errorf("creating the container %s: %w", name, err)
	}
	for _, warning := range created.Warnings {
		w.term.Logger.Warn("the engine warns about a container", "container", options.Name, "warning", warning)
	}
	return &containerState{id: created.ID, labels: options.Config.Labels, graceSeconds: *options.Config.StopTimeout, limits: options.HostConfig.Resources}, nil
}

// removeOld makes room for a pod's new members. It keeps the agent's container if that still fits,
// and with it the tunnel and the egress rules.
func (w *worker) removeOld(ctx context.Context, t translation) error {
	old, agent := w.containers.members(), w.containers.withRole(roleAgent)
	// A container that only read the repository has nothing to finish, and left the volumes for the next.
	used := old.differ(inspectLabel, "true")
	if !used {
		w.engine.kill(ctx, old)
	} else if err := w.stopMembers(ctx); err != nil {
		return err
	}
	if err := w.removeContainers(ctx, old); err != nil {
		return err
	}
	w.agentState.installed = false
	holdsScratch := used && len(t.memoryVolumes()) > 0
	if agent != nil && (agent.labels[specLabel] != t.agentDigest(t.pod) || agent.labels[programsLabel] != t.agentImage || holdsScratch) {
		if err := w.stop(ctx, containers{agent}); err != nil {
			return err
		}
		if err := w.removeContainers(ctx, containers{agent}); err != nil {
			return err
		}
	}
	if !used {
		return nil
	}
	if err := w.removeScratch(ctx, shareVolume, keysVolume); err != nil {
		return err
	}
	return w.ensureVolumes(ctx, t)
}

func (w *worker) removeContainers(ctx context.Context, old containers) error {
	if err := inParallel(old, func(c *containerState) error { return w.engine.remove(ctx, c.id) }); err != nil {
		return err
	}
	w.containers = w.containers.where(func(c *containerState) bool { return !slices.Contains(old, c) })
	for _, c := range old {
		delete(w.starts, c.id)
		delete(w.limitUpdates, c.id)
	}
	return nil
}

// removeAll removes everything of a workload but its storage. The scratch volumes go last, since they
// show the next term that something is left.
func (w *worker) removeAll(ctx context.Context) error {
	e, labels := w.engine, w.runtime.labels(w.name)
	if err := w.stopAll(ctx); err != nil {
		return err
	}
	// Podman removes no container that another one has joined.
	if err := w.removeContainers(ctx, w.containers.members()); err != nil {
		return err
	}
	helpers, err := e.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: withLabels(w.helperLabels())})
	if err != nil {
		return fmt.Errorf("listing containers: %w", err)
	}
	for _, c := range helpers.Items {
		// One that somebody has run from a built image has its labels too. Those that Warren runs have names.
		if c.State == container.StateCreated {
			_ = e.remove(ctx, c.ID) // Its maker may be removing it too. If it stays, a later step fails.
		}
	}
	if err := helper.RemoveAll(ctx, e.Client, w.prefix); err != nil {
		return fmt.Errorf("removing helpers: %w", err)
	}
	if err := w.removeContainers(ctx, w.containers); err != nil {
		return err
	}
	if err := e.images.Forget(ctx, w.prefix, labels); err != nil {
		return fmt.Errorf("removing built images: %w", err)
	}
	if err := e.networks.Remove(ctx, w.prefix, labels); err != nil {
		return fmt.Errorf("removing the network: %w", err)
	}
	return w.removeScratch(ctx)
}

func (w *worker) helperLabels() map[string]string {
	return w.runtime.labels(w.name, roleLabel, roleHelper)
}
