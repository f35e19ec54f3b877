package docker

import (
	"context"
	"time"

	"github.com/moby/moby/client"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/controlplane/sleep/workloads"
)

// stopAll ends a workload's processes, and then its agent. The containers stay.
func (w *worker) stopAll(ctx context.Context) error {
	if err := w.stopMembers(ctx); err != nil {
		return err
	}
	return w.stop(ctx, w.containers)
}

// stopMembers stops the sidecars among the init containers last, as Kubernetes does.
func (w *worker) stopMembers(ctx context.Context) error {
	// A paused process would never see the signal.
	if err := w.setPaused(ctx, false); err != nil {
		return err
	}
	members := w.containers.members()
	if err := w.stop(ctx, members.where(func(c *containerState) bool { return c.role() != roleInitSidecar })); err != nil {
		return err
	}
	return w.stop(ctx, members)
}

func (w *worker) stop(ctx context.Context, some containers) error {
	for _, c := range some {
		delete(w.starts, c.id)
		delete(w.limitUpdates, c.id) // A limit below what the container was using can be set now.
	}
	return inParallel(some.running(), func(c *containerState) error {
		_, err := w.engine.ContainerStop(ctx, c.id, client.ContainerStopOptions{Timeout: &c.graceSeconds})
		if ignoreNotFound(err) != nil {
			return doing(err, "stopping the container %s", c.name())
		}
		c.running, c.paused = false, false
		return nil
	})
}

// setPaused pauses or unpauses the members that run. The agent stays awake, to hear of the next connection.
func (w *worker) setPaused(ctx context.Context, paused bool) error {
	return inParallel(w.containers.members().running(), func(c *containerState) (err error) {
		switch {
		case c.paused == paused:
		case paused:
			_, err = w.engine.ContainerPause(ctx, c.id, client.ContainerPauseOptions{})
		default:
			_, err = w.engine.ContainerUnpause(ctx, c.id, client.ContainerUnpauseOptions{})
		}
		if err != nil {
			w.stale.Store(true)
			return doing(err, "pausing or unpausing the container %s", c.name())
		}
		c.paused = paused
		return nil
	})
}

// freeze carries out an order to freeze. p is nil if the spec was refused.
func (w *worker) freeze(ctx context.Context, order workloads.Order, p *pod) (workloads.Finding, error) {
	agent, own := w.containers.withRole(roleAgent), w.containers.withRole(roleWorkload)
	if agent == nil || own == nil || !agent.running || !own.running {
		if err := w.stopAll(ctx); err != nil {
			return workloads.NoFinding, err
		}
		return workloads.Stopped, nil
	}
	err := w.setPaused(ctx, !order.Thaw)
	if err != nil && w.observe(ctx) == nil {
		err = w.setPaused(ctx, !order.Thaw) // What was last seen may have been out of date.
	}
	if err != nil && !order.Thaw && !client.IsErrConnectionFailed(err) {
		w.term.Logger.Warn("cannot freeze a workload", "rdeagent", w.name.String(), "error", err)
		return workloads.NeverStopped, runtime.Problemf(runtime.ReasonStarting, "The engine failed at %v", err)
	} else if err != nil {
		return workloads.NoFinding, err
	}
	w.publish(workloads.Frozen, nil)

	if w.frozenEpoch != order.Epoch {
		w.frozenEpoch, w.frozenAt = order.Epoch, time.Now()
	}
	w.offerToSwap()
	if agent := w.containers.withRole(roleAgent); p != nil && agent != nil {
		err = w.updateAgent(ctx, p, agent)
	}
	return workloads.Frozen, err
}
