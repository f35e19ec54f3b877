package apiserver

import (
	"context"
	"encoding/json"
	"time"

	"github.com/warren-rde/warren/controlplane/apiserver/provider"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/controlplane/store/queue"
	"github.com/warren-rde/warren/internal/api"
)

// purgePause outlasts other replicas' belief that a deleted team may still write.
const purgePause = 2 * cacheTime

// followTeam announces a team's changes, and empties one that has been deleted.
// Another change of the team takes the lease away.
func (s *Server) followTeam(ctx context.Context, lease *queue.Lease) error {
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
		if err := s.publish(ctx, t.Events); err != nil {
			return err
		}
		t.Events = nil
		if err := save(t.State != api.Deleted); err != nil || t.State != api.Deleted {
			return err
		}
		return lease.Postpone(ctx, purgePause)
	}

	registered, err := s.registrations(ctx)
	if err != nil {
		return err
	}
	left, err := s.builtin.Purge(ctx, t.Name)
	for _, r := range registered {
		if err == nil {
			var more int
			more, err = s.purge(ctx, r, t.Name)
			left += more
		}
	}
	switch {
	case err != nil:
		return err
	case left > 0:
		return lease.Postpone(ctx, purgePause)
	}
	return save(true)
}

func (s *Server) purge(ctx context.Context, r *registration, team string) (int, error) {
	client, err := s.linkTo(r)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return client.Purge(ctx, team)
}

func (s *Server) consumeTeams(ctx context.Context) {
	s.builtin.Queues.Consume(ctx, queue.Consumer{Queue: teamsQueue, Workers: 4, Lease: provider.DefaultLease, Handle: s.followTeam})
}
