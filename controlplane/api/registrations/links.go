package registrations

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/warren-rde/warren/controlplane/core/link"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/restapi"
)

// linkInterval is how often registrations are read, and each sidecar is asked how it is.
const linkInterval = 2 * time.Second

// A linkKey is all that a link depends on.
type linkKey struct{ namespace, address, salt string }

func (r *registration) linkKey() linkKey { return linkKey{r.Namespace, r.Address, r.Salt} }

// A sidecarLink is this replica's connection to one provider's sidecar.
type sidecarLink struct {
	client *link.Client
	state  linkState
	stop   context.CancelFunc // nil until the link is being monitored
}

type linkState struct {
	types []string
	// problem is empty while the provider works.
	problem string
}

const notAskedYet = "it has not been asked yet"

func (g *Registry) linkTo(r *registration) (*link.Client, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if l := g.links[r.linkKey()]; l != nil {
		return l.client, nil
	}
	client, err := link.NewClient(r.Namespace, r.Address, g.Authority.ProviderToken(r.Salt))
	if err == nil {
		g.links[r.linkKey()] = &sidecarLink{client: client, state: linkState{problem: notAskedYet}}
	}
	return client, err
}

func (g *Registry) stateOf(r *registration) linkState {
	g.mu.Lock()
	defer g.mu.Unlock()
	if l := g.links[r.linkKey()]; l != nil {
		return l.state
	}
	return linkState{problem: notAskedYet}
}

// A Task works with one provider until ctx ends. ready waits until the provider works, and fails when ctx ends.
type Task func(ctx context.Context, namespace string, backend Backend, ready func(context.Context) error)

// Run monitors the links until ctx ends. It runs task for the built-in provider, and for each other while it is registered.
func (g *Registry) Run(ctx context.Context, task Task) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { task(ctx, restapi.Provider, g.Builtin, context.Context.Err) })
	for live := true; live; live = backoff.Sleep(ctx, linkInterval) {
		all, err := g.all(ctx)
		for _, r := range all {
			_, errLink := g.linkTo(r)
			err = errors.Join(err, errLink)
		}
		if err != nil {
			continue // Requests report a store that is away.
		}
		g.mu.Lock()
		for key, l := range g.links {
			if r := all[strings.ToLower(key.namespace)]; r == nil || r.linkKey() != key {
				delete(g.links, key)
				if l.stop != nil {
					l.stop()
				}
			} else if l.stop == nil {
				var linkCtx context.Context
				linkCtx, l.stop = context.WithCancel(ctx)
				running.Go(func() { g.monitor(linkCtx, r, l, task) })
			}
		}
		g.mu.Unlock()
	}
}

func (g *Registry) monitor(ctx context.Context, r *registration, l *sidecarLink, task Task) {
	defer l.client.Close()
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		task(ctx, r.Namespace, l.client, func(ctx context.Context) error {
			for g.stateOf(r).problem != "" && ctx.Err() == nil {
				backoff.Sleep(ctx, linkInterval/10)
			}
			return ctx.Err()
		})
	})
	for live := true; live; live = backoff.Sleep(ctx, linkInterval) {
		state := linkState{}
		var err error
		if state.types, err = g.describe(ctx, r, l.client); err != nil {
			state.problem = err.Error()
		}
		g.mu.Lock()
		before := l.state
		l.state = state
		g.mu.Unlock()
		if state.problem == "" && before.problem != "" {
			g.Log.Info("a provider is ready", "provider", r.Namespace)
		} else if state.problem != "" && ctx.Err() == nil && (before.problem == "" || before.problem == notAskedYet) {
			g.Log.Warn("a provider is not working", "provider", r.Namespace, "reason", state.problem)
		}
	}
}

// describe returns a provider's types, and stores its subscriptions.
func (g *Registry) describe(ctx context.Context, r *registration, client *link.Client) ([]string, error) {
	d, err := client.Describe(ctx)
	if err != nil {
		return nil, err
	} else if !strings.EqualFold(d.Namespace, r.Namespace) {
		return nil, fmt.Errorf("its address leads to the sidecar of %.100s", d.Namespace)
	}
	now, err := g.find(ctx, r.Namespace)
	if err != nil || slices.Equal(now.Subscriptions, d.Subscriptions) {
		return d.Types, err
	}
	for {
		t, err := g.loadRecord(ctx, r.Namespace)
		if err != nil || t.Salt != r.Salt {
			return d.Types, err
		}
		t.Subscriptions = d.Subscriptions
		if err := g.save(ctx, t); !errors.Is(err, store.ErrConflict) {
			return d.Types, err
		}
	}
}

func (g *Registry) countLinks() map[string]float64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	counts := map[string]float64{}
	for _, l := range g.links {
		if l.state.problem == "" {
			counts["ready"]++
		} else {
			counts["failing"]++
		}
	}
	return counts
}
