package docker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/runtime"
	"github.com/warren-rde/warren/internal/backoff"
)

const reconnectInterval = time.Second

// stateChanges are the events after which a container is inspected again. Podman has words of its own.
var stateChanges = []events.Action{
	events.ActionStart, events.ActionDie, "died", events.ActionPause, events.ActionUnPause, events.ActionDestroy, events.ActionRemove,
}

// A term is one call of Watch.
type term struct {
	runtime.Term
	// ctx ends the goroutines in running.
	ctx     context.Context
	running sync.WaitGroup
	changed func(types.NamespacedName)
	// addressChanges counts the changes of this machine's addresses, which the egress rules name.
	addressChanges atomic.Int64
}

// Watch implements runtime.Runtime. It calls reconcile even while the engine is away, so that the
// workloads' conditions say so.
func (r *Runtime) Watch(ctx context.Context, given runtime.Term, changed func(types.NamespacedName), reconcile func(context.Context)) error {
	ctx, cancel := context.WithCancel(ctx)
	t := &term{Term: given, ctx: ctx, changed: changed}
	r.mu.Lock()
	r.term = t
	r.mu.Unlock()

	tried := make(chan struct{})
	t.running.Go(func() { r.followEngine(t, sync.OnceFunc(func() { close(tried) })) })
	<-tried
	reconcile(ctx)

	cancel()
	t.running.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.term = nil
	clear(r.workers)
	return nil
}

// followEngine connects again whenever the engine has gone. It calls tried after each attempt.
func (r *Runtime) followEngine(t *term, tried func()) {
	for {
		e, err := r.connect(t.ctx)
		if err == nil {
			err = r.followEvents(t, e, tried)
			if t.ctx.Err() == nil {
				t.Logger.Warn("lost the container engine", "error", err)
			}
		}
		r.setAway(err)
		tried()
		if !backoff.Sleep(t.ctx, reconnectInterval) {
			return
		}
	}
}

// followEvents returns when the engine's events end.
func (r *Runtime) followEvents(t *term, e *engine, listed func()) error {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	// Subscribing comes first, so that no change is lost between the list and the events.
	subscription := e.Events(ctx, client.EventsListOptions{Filters: r.ours().Add("type", string(events.ContainerEventType))})
	if err := r.discover(ctx, t, e); err != nil {
		return fmt.Errorf("listing the engine's containers and volumes: %w", err)
	}
	r.setAway(nil)
	listed()
	t.running.Go(func() { _, _ = r.agentImage(ctx, e) }) // The first workload need not wait for it, and reports any error.
	t.running.Go(func() { r.measureVolumes(ctx, t, e) })
	t.running.Go(func() {
		e.networks.Watch(ctx, func() {
			t.addressChanges.Add(1)
			r.eachWorker((*worker).wake)
		})
	})
	for {
		select {
		case event := <-subscription.Messages:
			if labels := event.Actor.Attributes; slices.Contains(stateChanges, event.Action) && labels[roleLabel] != roleHelper {
				r.mu.Lock()
				if w := r.workers[workloadName(labels)]; w != nil {
					w.invalidate()
				}
				r.mu.Unlock()
			}
		case err := <-subscription.Err:
			return fmt.Errorf("the container engine does not answer: %w", err)
		}
	}
}

// discover gives a worker to each workload of which the engine has something other than storage.
func (r *Runtime) discover(ctx context.Context, t *term, e *engine) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	containers, containersErr := e.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: r.ours()})
	volumes, volumesErr := e.volumes(ctx, map[string]string{installationLabel: r.installation, roleLabel: roleScratch})
	if err := errors.Join(containersErr, volumesErr); err != nil {
		return err
	}
	var found []types.NamespacedName
	r.mu.Lock()
	for _, volume := range volumes {
		found = append(found, r.worker(workloadName(volume.Labels)).name)
	}
	for _, c := range containers.Items {
		w := r.worker(workloadName(c.Labels))
		if c.Labels[roleLabel] == roleWorkload && (c.State == container.StateRunning || c.State == container.StatePaused) {
			w.foundRunning = types.UID(c.Labels[uidLabel])
		}
		found = append(found, w.name)
	}
	r.mu.Unlock()
	for _, name := range found {
		t.changed(name)
	}
	return nil
}

// setAway records why the engine is away, or with nil that it is back.
func (r *Runtime) setAway(err error) {
	r.mu.Lock()
	same := (r.away == nil) == (err == nil)
	r.away = err
	r.mu.Unlock()
	if !same {
		r.eachWorker((*worker).invalidate)
	}
}

func (r *Runtime) eachWorker(do func(*worker)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.workers {
		do(w)
	}
}
