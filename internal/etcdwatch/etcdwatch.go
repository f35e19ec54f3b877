// Package etcdwatch lists the keys under a prefix of etcd, and then watches them.
package etcdwatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// maxBatch stops a steady flow of events from postponing their delivery.
const maxBatch = 4096

// A Range is the keys under one prefix.
type Range struct {
	Client *clientv3.Client
	Prefix string
	// PageSize and Timeout bound each request of a listing.
	PageSize int64
	Timeout  time.Duration
}

// A Batch is a page of a listing, or changes in the order in which they were made.
type Batch struct {
	// KVs has a CreateRevision of zero, and no value, for a key that was deleted.
	KVs []*mvccpb.KeyValue
	// A listing comes in pages, before any other batch. The first has Begins set
	// and the last Ends; a key that is in none of them does not exist.
	Listing, Begins, Ends bool
	// Revision is what the receiver is up to date with, once the listing has ended.
	Revision int64
}

// List delivers the keys as of a revision, or with 0 the latest, and returns that revision.
func (r Range) List(ctx context.Context, revision int64, deliver func(Batch) error) (int64, error) {
	end := clientv3.WithRange(clientv3.GetPrefixRangeEnd(r.Prefix))
	for from := r.Prefix; ; {
		request, cancel := context.WithTimeout(ctx, r.Timeout)
		result, err := r.Client.Do(request, clientv3.OpGet(from, end, clientv3.WithRev(revision), clientv3.WithLimit(r.PageSize)))
		cancel()
		if err != nil {
			return 0, fmt.Errorf("listing %s: %w", r.Prefix, err)
		}
		page := result.Get()
		revision = cmp.Or(revision, page.Header.Revision)
		err = deliver(Batch{KVs: page.Kvs, Listing: true, Begins: from == r.Prefix, Ends: !page.More, Revision: revision})
		if err != nil || !page.More {
			return revision, err
		}
		from = string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"
	}
}

// FollowPastCompaction is Follow, but begins again with a new listing when etcd has
// compacted the changes that it needs next.
func (r Range) FollowPastCompaction(ctx context.Context, deliver func(Batch) error) error {
	for {
		if err := r.Follow(ctx, deliver); !errors.Is(err, rpctypes.ErrCompacted) {
			return err
		}
	}
}

// Follow delivers all keys and then their changes, until it or deliver fails. It does not
// notice an etcd that is silent or has been emptied, so its caller needs a lease or a probe.
func (r Range) Follow(ctx context.Context, deliver func(Batch) error) error {
	// Without a required leader, a watch on a partitioned member would hang.
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	revision, err := r.List(ctx, 0, deliver)
	if err != nil {
		return err
	}
	responses := r.Client.Watch(ctx, r.Prefix, clientv3.WithPrefix(), clientv3.WithRev(revision+1))
	var batch Batch
	for response := range responses {
		if err := response.Err(); err != nil {
			return fmt.Errorf("watching %s: %w", r.Prefix, err)
		}
		for _, event := range response.Events {
			batch.KVs, batch.Revision = append(batch.KVs, event.Kv), event.Kv.ModRevision
		}
		if len(batch.KVs) == 0 || len(responses) > 0 && len(batch.KVs) < maxBatch {
			continue
		}
		if err := deliver(batch); err != nil {
			return err
		}
		batch = Batch{}
	}
	return errors.Join(fmt.Errorf("the watch of %s ended", r.Prefix), ctx.Err())
}
