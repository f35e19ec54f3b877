package apiserver

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/warren-rde/warren/controlplane/apiserver/provider"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/corepb"
)

// Every replica takes events from each provider, and adds them to the inboxes of
// those who subscribe. An inbox is one record, for one subscriber and one resource,
// so its lease keeps them in order and one that fails holds up no other resource.

const (
	collectors = 4
	deliverers = 16
	// maxInbox bounds an inbox's bytes. Beyond it, the oldest updates make way.
	maxInbox = 512 << 10
)

func inboxPrefix(subscriber string) string {
	return provider.InboxQueues + strings.ToLower(subscriber) + "/"
}

// subscribers returns the namespaces that subscribe to each type, which is in lower case.
func (s *Server) subscribers(ctx context.Context) (map[string][]string, error) {
	all, err := s.registrations(ctx)
	own, _ := s.builtin.controller.Describe(ctx, nil) // It cannot fail.
	byType := map[string][]string{}
	add := func(namespace string, types []string) {
		for _, t := range types {
			byType[strings.ToLower(t)] = append(byType[strings.ToLower(t)], namespace)
		}
	}
	add(api.Provider, own.GetSubscriptions())
	for _, r := range all {
		add(r.Namespace, r.Subscriptions)
	}
	return byType, err
}

func (s *Server) watched(ctx context.Context) ([]string, error) {
	byType, err := s.subscribers(ctx)
	return slices.Collect(maps.Keys(byType)), err
}

// exchangeEvents collects a provider's events and delivers its inboxes, until ctx
// ends. ready waits until it works.
func (s *Server) exchangeEvents(ctx context.Context, namespace string, p backend, ready func(context.Context) error) {
	var running sync.WaitGroup
	defer running.Wait()
	for range collectors {
		running.Go(func() {
			for ready(ctx) == nil {
				if err := s.collect(ctx, namespace, p); err != nil && ctx.Err() == nil {
					s.Log.Debug("cannot collect a provider's changes", "provider", namespace, "error", err)
					backoff.Sleep(ctx, time.Second)
				}
			}
		})
	}
	s.builtin.Queues.Consume(ctx, queue.Consumer{
		Queue: inboxPrefix(namespace), Workers: deliverers, Lease: provider.DefaultLease, Ready: ready,
		Handle: func(ctx context.Context, lease *queue.Lease) error { return s.deliver(ctx, lease, p) },
	})
}

func (s *Server) collect(ctx context.Context, namespace string, p backend) error {
	batch, err := p.TakeEvents(ctx)
	if err != nil || len(batch.Events) == 0 {
		return err
	}
	// After its lease, a batch could land behind its resource's later events.
	ctx, cancel := context.WithTimeout(ctx, batch.Lease*4/5)
	defer cancel()
	ack := provider.Acknowledgement{Receipt: batch.Receipt, LastID: batch.Events[len(batch.Events)-1].GetId()}
	own := slices.DeleteFunc(batch.Events, func(e provider.Event) bool {
		source, _, _ := strings.Cut(e.GetResource().GetType(), "/")
		return !strings.EqualFold(source, namespace) // No provider speaks for another.
	})
	if err := s.publish(ctx, own); err != nil {
		return err
	}
	return p.AckEvents(ctx, ack)
}

// publish takes events of one resource.
func (s *Server) publish(ctx context.Context, events []provider.Event) error {
	byType, err := s.subscribers(ctx)
	if err != nil || len(events) == 0 {
		return err
	}
	resource := events[0].GetResource()
	for _, subscriber := range byType[strings.ToLower(resource.GetType())] {
		key := fmt.Sprintf("%s%x", inboxPrefix(subscriber), sha256.Sum256([]byte(strings.ToLower(resource.GetType()+resource.GetId()))))
		err = errors.Join(err, store.Update(ctx, s.Records, key, func(stored *store.Record) (store.Edit, error) {
			var inbox []provider.Event
			if stored.ETag == "" {
				stored.Work = store.NewWork(inboxPrefix(subscriber))
			} else if err := json.Unmarshal(stored.Value, &inbox); err != nil {
				return store.Keep, err
			}
			stored.Value = s.fit(extend(inbox, events), subscriber)
			return store.Write, nil
		}))
	}
	return err
}

// extend leaves out those that a batch which has come again has added before.
func extend(inbox, events []provider.Event) []provider.Event {
	if len(inbox) > 0 {
		events = provider.After(events, inbox[len(inbox)-1].GetId())
	}
	return append(inbox, events...)
}

// fit encodes an inbox. The last event, and so the resource's present state, always stays.
func (s *Server) fit(inbox []provider.Event, subscriber string) []byte {
	for {
		if data := provider.EncodeEvents(inbox); len(data) <= maxInbox || len(inbox) == 1 {
			return data
		}
		oldest := max(0, slices.IndexFunc(inbox[:len(inbox)-1], func(e provider.Event) bool { return e.GetChange() == corepb.Change_CHANGE_UPDATED }))
		s.metrics.notifications.WithLabelValues("dropped").Inc()
		s.Log.Warn("a subscriber is too far behind, and misses a change", "provider", subscriber, "resource", inbox[oldest].GetResource().GetId())
		inbox = slices.Delete(inbox, oldest, oldest+1)
	}
}

func (s *Server) deliver(ctx context.Context, lease *queue.Lease, to backend) error {
	var inbox []provider.Event
	if err := json.Unmarshal(lease.Value, &inbox); err != nil {
		return err
	}
	for len(inbox) > 0 {
		first := inbox[0]
		if err := to.Notify(ctx, first); err != nil {
			s.metrics.notifications.WithLabelValues("failed").Inc()
			return err
		}
		s.metrics.notifications.WithLabelValues("delivered").Inc()
		err := lease.Change(ctx, func(stored *store.Record) (store.Edit, error) {
			var now []provider.Event
			if err := json.Unmarshal(stored.Value, &now); err != nil {
				return store.Keep, err
			}
			if inbox = provider.After(now, first.GetId()); len(inbox) == 0 {
				return store.Remove, nil
			}
			stored.Value = provider.EncodeEvents(inbox)
			return store.Write, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
