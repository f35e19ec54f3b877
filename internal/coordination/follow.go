package coordination

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/internal/etcdwatch"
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
	keys := etcdwatch.Range{Client: client, Prefix: prefix, PageSize: pageSize, Timeout: requestTimeout}
	return keys.Follow(ctx, func(raw etcdwatch.Batch) error {
		batch := Batch{Listing: raw.Listing, Begins: raw.Begins, Ends: raw.Ends}
		for _, kv := range raw.KVs {
			if change, ok := Decode(kv); ok {
				batch.Changes, batch.Revision = append(batch.Changes, change), change.Revision
			}
		}
		if batch.Listing {
			batch.Revision = raw.Revision
		}
		if batch.Listing || len(batch.Changes) > 0 {
			deliver(batch)
		}
		return nil
	})
}
