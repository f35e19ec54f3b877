package teams

import (
	"context"
	"encoding/json"

	"github.com/warren-rde/warren/controlplane/api/provider"
	"github.com/warren-rde/warren/controlplane/api/readcache"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/restapi"
)

// purgePause is longer than another replica can believe that a deleted team may still write.
const purgePause = 2 * readcache.MaxAge

// A Worker announces the changes of teams, and empties those that have been deleted.
type Worker struct {
	// Publish gives one team's events to those who subscribe.
	Publish func(context.Context, []provider.Event) error
	// Purge starts to delete a team's resources of all providers, and returns how many are left.
	Purge func(ctx context.Context, team string) (left int, err error)
}

// Run works until ctx ends.
func (w Worker) Run(ctx context.Context, queues *queue.Queues) {
	queues.Consume(ctx, queue.Consumer{Queue: teamsQueue, Workers: 4, Lease: provider.DefaultLease, Handle: w.handle})
}

// handle takes one step for a team. Another change of the team takes the lease away.
func (w Worker) handle(ctx context.Context, lease *queue.Lease) error {
	t, err := decodeTeam(store.Record{Key: lease.Key, Value: lease.Value})
	if err != nil {
		return err
	}
	save := func(done bool) error {
		return lease.Change(ctx, func(stored *store.Record) (_ store.Edit, err error) {
			if done {
				stored.Work = nil
			}
			stored.Value, err = json.Marshal(t)
			return store.Write, err
		})
	}
	if len(t.Events) > 0 {
		if err := w.Publish(ctx, t.Events); err != nil {
			return err
		}
		t.Events = nil
		if err := save(t.State != restapi.Deleted); err != nil || t.State != restapi.Deleted {
			return err
		}
		return lease.Postpone(ctx, purgePause)
	}

	left, err := w.Purge(ctx, t.Name)
	switch {
	case err != nil:
		return err
	case left > 0:
		return lease.Postpone(ctx, purgePause)
	}
	return save(true)
}
