// Package election picks one leader among the processes that share an etcd.
package election

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/etcdwatch"
)

// Key is held by the leader, under a lease. Deleting it forces an election.
const Key = "/scale-to-zero/leader"

const (
	// leaseSeconds is how long a crashed leader goes unreplaced.
	leaseSeconds   = 3
	requestTimeout = leaseSeconds * time.Second
	renewInterval  = 750 * time.Millisecond
	renewTimeout   = time.Second
	// resignTimeout is short because the lease runs out soon anyway.
	resignTimeout = time.Second
	retryDelay    = 250 * time.Millisecond
)

// Record is the value of Key.
type Record struct {
	NodeID    string    `json:"node_id"`
	ElectedAt time.Time `json:"elected_at"`
	LeaseID   int64     `json:"lease_id"`
}

// A Term is one unbroken period of leadership.
type Term struct{ created int64 }

// Fence is a comparison that holds only during the term. A leader can always
// be deposed without knowing it yet, so each of its transactions needs one.
func (t Term) Fence() clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(Key), "=", t.created)
}

// Run campaigns as node until ctx ends. It calls lead for each term that it
// wins, with a context that ends when the term does, and resigns as soon as
// lead has returned.
func Run(ctx context.Context, client *clientv3.Client, node string, logger *slog.Logger, lead func(context.Context, Term)) {
	c := candidate{client: client, node: node, lead: lead}
	failing := false
	for {
		err := c.campaign(clientv3.WithRequireLeader(ctx))
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			if !failing {
				logger.Warn("cannot take part in the leader election; trying again", "error", err)
			}
			backoff.Sleep(ctx, retryDelay)
		}
		failing = err != nil
	}
}

type candidate struct {
	client *clientv3.Client
	node   string
	lead   func(context.Context, Term)
}

// campaign waits for the end of another's term, or tries to win one and serves it.
func (c candidate) campaign(ctx context.Context) error {
	request, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	current, err := c.client.Get(request, Key)
	if err != nil {
		return fmt.Errorf("reading %s: %w", Key, err)
	}
	if len(current.Kvs) > 0 {
		return c.awaitVacancy(ctx, current.Kvs[0].CreateRevision)
	}

	lease, err := c.client.Grant(request, leaseSeconds)
	if err != nil {
		return fmt.Errorf("taking a lease: %w", err)
	}
	defer c.resign(ctx, lease.ID)
	value, err := json.Marshal(Record{NodeID: c.node, ElectedAt: time.Now().UTC(), LeaseID: int64(lease.ID)})
	if err != nil {
		return err
	}
	taken, err := c.client.Txn(request).
		If(clientv3.Compare(clientv3.CreateRevision(Key), "=", 0)).
		Then(clientv3.OpPut(Key, string(value), clientv3.WithLease(lease.ID))).
		Commit()
	if err != nil {
		return fmt.Errorf("writing %s: %w", Key, err)
	}
	if !taken.Succeeded {
		return nil
	}
	c.serve(ctx, Term{created: taken.Header.Revision}, lease.ID)
	return nil
}

func (c candidate) serve(ctx context.Context, term Term, lease clientv3.LeaseID) {
	ctx, end := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer end()

	running.Go(func() {
		defer end()
		c.renew(ctx, lease)
	})
	running.Go(func() {
		defer end()
		// A leader that cannot watch its key must assume that it is gone.
		_ = c.awaitVacancy(ctx, term.created)
	})
	c.lead(ctx, term)
}

// renew keeps the lease alive, and returns when it may have run out. Unlike
// the client's KeepAlive it does not stay with one etcd member that is silent.
func (c candidate) renew(ctx context.Context, lease clientv3.LeaseID) {
	ticker := time.NewTicker(renewInterval)
	defer ticker.Stop()
	for renewed := time.Now(); time.Since(renewed) < leaseSeconds*time.Second; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		attempt, cancel := context.WithTimeout(ctx, renewTimeout)
		if _, err := c.client.KeepAliveOnce(attempt, lease); err == nil {
			renewed = time.Now()
		}
		cancel()
	}
}

var errVacant = errors.New("the leader's key is gone")

// awaitVacancy returns nil once the Key that was created at a revision is gone.
func (c candidate) awaitVacancy(ctx context.Context, created int64) error {
	// Without a page size, a listing is one batch.
	keys := etcdwatch.Range{Client: c.client, Prefix: Key, Timeout: requestTimeout}
	err := keys.FollowPastCompaction(ctx, func(batch etcdwatch.Batch) error {
		held := !batch.Listing
		for _, kv := range batch.KVs {
			if string(kv.Key) == Key {
				held = kv.CreateRevision == created
			}
		}
		if !held {
			return errVacant
		}
		return nil
	})
	if errors.Is(err, errVacant) {
		return nil
	}
	return err
}

// resign revokes the lease, which deletes Key only if it is still ours.
func (c candidate) resign(ctx context.Context, lease clientv3.LeaseID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resignTimeout)
	defer cancel()
	_, _ = c.client.Revoke(ctx, lease)
}
