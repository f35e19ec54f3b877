package controlplane

import (
	"context"
	"log/slog"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/backoff"
)

const (
	// historyInterval can be long, because every replica remembers what is not yet stored.
	historyInterval = 5 * time.Minute
	// partingTimeout is how long a term may be drawn out to store the rest.
	partingTimeout = 500 * time.Millisecond
)

// A chronicle keeps the history of each workload's use.
type chronicle struct {
	store  *store.Store
	view   *view
	logger *slog.Logger
	// saved is the position up to which the view's marks are stored.
	saved uint64
}

func (l *leader) newChronicle() *chronicle {
	return &chronicle{store: l.store, view: l.view, logger: l.logger}
}

func (c *chronicle) history(ctx context.Context, uid types.UID) (api.History, error) {
	seen, _ := c.marks(uid)
	now := time.Now().UTC()
	marks, err := c.store.History(ctx, uid, seen, now)
	return api.History{Value: marks, Now: now}, err
}

func (c *chronicle) marks(uid types.UID) (marks []api.Mark, exists bool) {
	c.view.mu.Lock()
	defer c.view.mu.Unlock()
	return c.view.fleet.Marks(uid)
}

// run is the leader's part, for one term.
func (c *chronicle) run(ctx context.Context, fence clientv3.Cmp) {
	for backoff.Sleep(ctx, historyInterval) {
		err := c.save(ctx, fence)
		if err == nil {
			err = c.prune(ctx, fence)
		}
		if err != nil && ctx.Err() == nil {
			c.logger.Warn("cannot store the workloads' histories", "error", err)
		}
	}
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTimeout)
	defer cancel()
	_ = c.save(parting, fence) // The next leader stores what it has seen.
}

func (c *chronicle) save(ctx context.Context, fence clientv3.Cmp) error {
	c.view.mu.Lock()
	seen, position := c.view.fleet.MarksAfter(c.saved)
	c.view.mu.Unlock()
	err := c.store.ExtendHistories(ctx, fence, seen, time.Now())
	if err == nil {
		c.saved = position
	}
	return err
}

func (c *chronicle) prune(ctx context.Context, fence clientv3.Cmp) error {
	return c.store.PruneHistories(ctx, fence, func(uid types.UID) bool {
		_, exists := c.marks(uid)
		return exists
	})
}
