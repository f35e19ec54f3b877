package controlplane

import (
	"context"
	"log/slog"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/types"

	etcdstore "github.com/warren-rde/warren/controlplane/store/etcd"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/restapi"
)

const (
	// historyInterval can be long, because every replica remembers what is not yet stored.
	historyInterval = 5 * time.Minute
	// finalSaveTimeout is how long a term may be extended to store the remaining marks.
	finalSaveTimeout = 500 * time.Millisecond
)

// histories keeps the history of each workload's use.
type histories struct {
	live   *etcdstore.Live
	view   *view
	logger *slog.Logger
	// saved is the position up to which the view's marks are stored.
	saved uint64
}

func (s *Server) newHistories() *histories {
	return &histories{live: s.live, view: s.view, logger: s.logger}
}

func (h *histories) get(ctx context.Context, uid types.UID) (restapi.History, error) {
	seen, _ := h.marks(uid)
	now := time.Now().UTC()
	marks, err := h.live.History(ctx, uid, seen, now)
	return restapi.History{Value: marks, Now: now}, err
}

func (h *histories) marks(uid types.UID) (marks []restapi.UsageChange, exists bool) {
	h.view.mu.Lock()
	defer h.view.mu.Unlock()
	return h.view.fleet.Marks(uid)
}

// run is the leader's part, for one term.
func (h *histories) run(ctx context.Context, fence clientv3.Cmp) {
	for backoff.Sleep(ctx, historyInterval) {
		err := h.save(ctx, fence)
		if err == nil {
			err = h.prune(ctx, fence)
		}
		if err != nil && ctx.Err() == nil {
			h.logger.Warn("cannot store the workloads' histories", "error", err)
		}
	}
	final, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalSaveTimeout)
	defer cancel()
	_ = h.save(final, fence) // The next leader stores what it has seen.
}

func (h *histories) save(ctx context.Context, fence clientv3.Cmp) error {
	h.view.mu.Lock()
	seen, position := h.view.fleet.MarksAfter(h.saved)
	h.view.mu.Unlock()
	err := h.live.ExtendHistories(ctx, fence, seen, time.Now())
	if err == nil {
		h.saved = position
	}
	return err
}

func (h *histories) prune(ctx context.Context, fence clientv3.Cmp) error {
	return h.live.PruneHistories(ctx, fence, func(uid types.UID) bool {
		_, exists := h.marks(uid)
		return exists
	})
}
