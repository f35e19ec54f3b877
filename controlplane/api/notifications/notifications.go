// Package notifications tells controllers of the changes of resources that they subscribe to.
//
// Every replica takes events from each provider, and adds them to the inboxes of
// those who subscribe. An inbox is one record, for one subscriber and one resource,
// so its lease keeps them in order and one that fails holds up no other resource.
package notifications

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/api/registrations"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/corepb"
	"github.com/warren-rde/warren/internal/metric"
)

const (
	collectors = 4
	deliverers = 16
	// maxInbox bounds an inbox's bytes. Beyond it, the oldest updates are dropped.
	maxInbox = 512 << 10
)

// A Notifier moves events from providers to subscribers.
type Notifier struct {
	records  store.Records
	queues   *queue.Queues
	registry *registrations.Registry
	log      *slog.Logger
	outcomes *prometheus.CounterVec
}

// New returns a Notifier that keeps its inboxes beside the registry's records. queues are those of these records.
func New(registry *registrations.Registry, queues *queue.Queues, log *slog.Logger, registerer prometheus.Registerer) *Notifier {
	outcomes := metric.In(registerer, "core").Counters("notifications_total",
		"Changes of resources for the controllers that subscribe. One that failed is sent again; one is dropped from a full inbox.",
		metric.By("outcome", "delivered", "failed", "dropped"))
	return &Notifier{registry.Records, queues, registry, log, outcomes}
}

// Exchange collects a provider's events and delivers its inboxes, until ctx
// ends. It is a registrations.Task.
func (n *Notifier) Exchange(ctx context.Context, namespace string, p registrations.Backend, ready func(context.Context) error) {
	var running sync.WaitGroup
	defer running.Wait()
	for range collectors {
		running.Go(func() {
			for ready(ctx) == nil {
				if err := n.collect(ctx, namespace, p); err != nil && ctx.Err() == nil {
					n.log.Debug("cannot collect a provider's changes", "provider", namespace, "error", err)
					backoff.Sleep(ctx, time.Second)
				}
			}
		})
	}
	n.queues.Consume(ctx, queue.Consumer{
		Queue: provider.InboxPrefix(namespace), Workers: deliverers, Lease: provider.DefaultLease, Ready: ready,
		Handle: func(ctx context.Context, lease *queue.Lease) error { return n.deliver(ctx, lease, p) },
	})
}

func (n *Notifier) collect(ctx context.Context, namespace string, p registrations.Backend) error {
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
		return !strings.EqualFold(source, namespace) // A provider may announce only its own types.
	})
	if err := n.Publish(ctx, own); err != nil {
		return err
	}
	return p.AckEvents(ctx, ack)
}

// Publish adds events of one resource to its subscribers' inboxes.
func (n *Notifier) Publish(ctx context.Context, events []provider.Event) error {
	byType, err := n.registry.Subscribers(ctx)
	if err != nil || len(events) == 0 {
		return err
	}
	resource := events[0].GetResource()
	for _, subscriber := range byType[strings.ToLower(resource.GetType())] {
		key := fmt.Sprintf("%s%x", provider.InboxPrefix(subscriber), sha256.Sum256([]byte(strings.ToLower(resource.GetType()+resource.GetId()))))
		err = errors.Join(err, store.Update(ctx, n.records, key, func(stored *store.Record) (store.Edit, error) {
			var inbox []provider.Event
			if stored.ETag == "" {
				stored.Work = store.NewWork(provider.InboxPrefix(subscriber))
			} else if err := json.Unmarshal(stored.Value, &inbox); err != nil {
				return store.Keep, err
			}
			stored.Value = n.encodeInbox(extend(inbox, events), subscriber)
			return store.Write, nil
		}))
	}
	return err
}

// extend appends events to an inbox. If their batch has come before, it leaves out those that are there.
func extend(inbox, events []provider.Event) []provider.Event {
	if len(inbox) > 0 {
		events = provider.After(events, inbox[len(inbox)-1].GetId())
	}
	return append(inbox, events...)
}

// encodeInbox drops events until the inbox fits. The last event, and so the resource's present state, always stays.
func (n *Notifier) encodeInbox(inbox []provider.Event, subscriber string) []byte {
	for {
		if data := provider.EncodeEvents(inbox); len(data) <= maxInbox || len(inbox) == 1 {
			return data
		}
		oldest := max(0, slices.IndexFunc(inbox[:len(inbox)-1], func(e provider.Event) bool { return e.GetChange() == corepb.Change_CHANGE_UPDATED }))
		n.outcomes.WithLabelValues("dropped").Inc()
		n.log.Warn("a subscriber is too far behind, and misses a change", "provider", subscriber, "resource", inbox[oldest].GetResource().GetId())
		inbox = slices.Delete(inbox, oldest, oldest+1)
	}
}

func (n *Notifier) deliver(ctx context.Context, lease *queue.Lease, to registrations.Backend) error {
	var inbox []provider.Event
	if err := json.Unmarshal(lease.Value, &inbox); err != nil {
		return err
	}
	for len(inbox) > 0 {
		first := inbox[0]
		if err := to.Notify(ctx, first); err != nil {
			n.outcomes.WithLabelValues("failed").Inc()
			return err
		}
		n.outcomes.WithLabelValues("delivered").Inc()
		err := lease.Change(ctx, func(stored *store.Record) (store.Edit, error) {
			var now []provider.Event
			if err := json.Unmarshal(stored.Value, &now); err != nil {
				return store.Keep, err
			}
			inbox = provider.After(now, first.GetId())
			if len(inbox) == 0 {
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
