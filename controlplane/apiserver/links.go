package apiserver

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
)

// linkInterval is how often registrations are read, and each sidecar is asked how it is.
const linkInterval = 2 * time.Second

// A linkKey is all that a link depends on.
type linkKey struct{ namespace, address, salt string }

func (r *registration) linkKey() linkKey { return linkKey{r.Namespace, r.Address, r.Salt} }

// links are this replica's connections to sidecars.
type links struct {
	mu  sync.Mutex
	all map[linkKey]*linked
}

type linked struct {
	client *link.Client
	state  linkState
	stop   context.CancelFunc // nil until it is being tended
}

type linkState struct {
	types []string
	// fault is empty while the provider works.
	fault string
}

const notAskedYet = "it has not been asked yet"

func (s *Server) linkTo(r *registration) (*link.Client, error) {
	s.links.mu.Lock()
	defer s.links.mu.Unlock()
	if l := s.links.all[r.linkKey()]; l != nil {
		return l.client, nil
	}
	client, err := link.NewClient(r.Namespace, r.Address, s.Authority.ProviderToken(r.Salt))
	if err == nil {
		s.links.all[r.linkKey()] = &linked{client: client, state: linkState{fault: notAskedYet}}
	}
	return client, err
}

func (s *Server) stateOf(r *registration) linkState {
	s.links.mu.Lock()
	defer s.links.mu.Unlock()
	if l := s.links.all[r.linkKey()]; l != nil {
		return l.state
	}
	return linkState{fault: notAskedYet}
}

// tendLinks has notifications flowing to and from every registered provider, until ctx ends.
func (s *Server) tendLinks(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for live := true; live; live = backoff.Sleep(ctx, linkInterval) {
		all, err := s.registrations(ctx)
		for _, r := range all {
			_, errLink := s.linkTo(r)
			err = errors.Join(err, errLink)
		}
		if err != nil {
			continue // Requests report a store that is away.
		}
		s.links.mu.Lock()
		for key, l := range s.links.all {
			if r := all[strings.ToLower(key.namespace)]; r == nil || r.linkKey() != key {
				if delete(s.links.all, key); l.stop != nil {
					l.stop()
				}
			} else if l.stop == nil {
				var linkCtx context.Context
				linkCtx, l.stop = context.WithCancel(ctx)
				running.Go(func() { s.tend(linkCtx, r, l) })
			}
		}
		s.links.mu.Unlock()
	}
}

func (s *Server) tend(ctx context.Context, r *registration, l *linked) {
	defer l.client.Close()
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() {
		s.exchangeEvents(ctx, r.Namespace, l.client, func(ctx context.Context) error {
			for s.stateOf(r).fault != "" && backoff.Sleep(ctx, linkInterval/10) { //nolint:revive // Waiting is all.
			}
			return ctx.Err()
		})
	})
	for live := true; live; live = backoff.Sleep(ctx, linkInterval) {
		state := linkState{}
		var err error
		if state.types, err = s.learn(ctx, r, l.client); err != nil {
			state.fault = err.Error()
		}
		s.links.mu.Lock()
		before := l.state
		l.state = state
		s.links.mu.Unlock()
		if state.fault == "" && before.fault != "" {
			s.Log.Info("a provider is ready", "provider", r.Namespace)
		} else if state.fault != "" && ctx.Err() == nil && (before.fault == "" || before.fault == notAskedYet) {
			s.Log.Warn("a provider is not working", "provider", r.Namespace, "reason", state.fault)
		}
	}
}

// learn returns a provider's types, and stores its subscriptions.
func (s *Server) learn(ctx context.Context, r *registration, client *link.Client) ([]string, error) {
	d, err := client.Describe(ctx)
	if err != nil {
		return nil, err
	} else if !strings.EqualFold(d.Namespace, r.Namespace) {
		return nil, fmt.Errorf("its address leads to the sidecar of %.100s", d.Namespace)
	}
	now, err := s.registration(ctx, r.Namespace)
	if err != nil || slices.Equal(now.Subscriptions, d.Subscriptions) {
		return d.Types, err
	}
	return d.Types, s.changeRegistration(ctx, r.Namespace, func(stored *registration) store.Edit {
		if stored.Subscriptions = d.Subscriptions; stored.Salt != r.Salt {
			return store.Keep
		}
		return store.Write
	})
}
