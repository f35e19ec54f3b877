package coordination

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	requestTimeout = 3 * time.Second
	// pageSize keeps a node from having the whole list in memory twice.
	pageSize = 500
)

// A Batch is some changes, in the order in which they were made.
type Batch struct {
	Changes []Change
	// A listing comes in pages, before any other batch. The first has Begins set
	// and the last Ends; a key that is in none of them does not exist.
	Listing, Begins, Ends bool
	// Revision is what the receiver is up to date with, once the listing has ended.
	Revision int64
}

// Follow delivers all keys with a prefix and then their changes, until it fails. It does not notice an
// etcd that is silent or has been emptied. Its callers find that out from their leases.
func Follow(ctx context.Context, client *clientv3.Client, prefix string, deliver func(Batch)) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	revision, err := list(ctx, client, prefix, deliver)
	if err != nil {
		return fmt.Errorf("listing %s: %w", prefix, err)
	}
	for response := range client.Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(revision+1)) {
		if err := response.Err(); err != nil {
			return fmt.Errorf("watching %s: %w", prefix, err)
		}
		var batch Batch
		for _, event := range response.Events {
			if change, ok := Decode(event.Kv); ok {
				batch.Changes = append(batch.Changes, change)
				batch.Revision = change.Revision
			}
		}
		if len(batch.Changes) > 0 {
			deliver(batch)
		}
	}
	return errors.Join(fmt.Errorf("the watch of %s ended", prefix), ctx.Err())
}

func list(ctx context.Context, client *clientv3.Client, prefix string, deliver func(Batch)) (revision int64, err error) {
	for from := prefix; ; {
		request, cancel := context.WithTimeout(ctx, requestTimeout)
		page, err := client.Get(request, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)), clientv3.WithRev(revision), clientv3.WithLimit(pageSize))
		cancel()
		if err != nil {
			return 0, err
		}
		batch := Batch{Listing: true, Begins: revision == 0, Ends: !page.More}
		if batch.Begins {
			revision = page.Header.Revision
		}
		for _, kv := range page.Kvs {
			if change, ok := Decode(kv); ok {
				batch.Changes = append(batch.Changes, change)
			}
			from = string(kv.Key) + "\x00"
		}
		batch.Revision = revision
		deliver(batch)
		if batch.Ends {
			return revision, nil
		}
	}
}
