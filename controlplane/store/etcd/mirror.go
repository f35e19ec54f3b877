package etcd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"maps"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/etcdwatch"
)

const (
	// A replica must notice that it has lost etcd while its gateways still have
	// time to move before their leases run out.
	probeInterval = time.Second
	probeTimeout  = 3 * time.Second
	// retryDelay is the pause before etcd is tried again.
	retryDelay = 250 * time.Millisecond
)

// Follow implements store.Store.
func (s *Live) Follow(ctx context.Context, subscriber store.Subscriber, logger *slog.Logger) error {
	m := &mirror{Live: s, subscriber: subscriber, logger: logger, seen: map[string]version{}}
	for {
		err := m.follow(ctx)
		wasConnected := s.setDelivered(0) != 0
		if errors.Is(err, store.ErrIncompatible) {
			return err
		}
		subscriber.Disconnected()
		if wasConnected && ctx.Err() == nil {
			logger.Warn("lost etcd; turning gateways away until it is back", "error", err)
		}
		if !backoff.Sleep(ctx, retryDelay) {
			return nil
		}
	}
}

// AwaitDelivery implements store.Store.
func (s *Live) AwaitDelivery(ctx context.Context, revision int64) error {
	return s.mu.Await(ctx, func() bool { return s.delivered >= revision })
}

func (s *Live) lastDelivered() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.delivered
}

func (s *Live) setDelivered(revision int64) (previous int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	previous, s.delivered = s.delivered, revision
	s.mu.Broadcast()
	return previous
}

// A mirror passes all that is stored, and then each change, to one subscriber.
type mirror struct {
	*Live
	subscriber store.Subscriber
	logger     *slog.Logger

	// These belong to the goroutine that lists and watches.
	seen map[string]version
	// listing has the pages of a listing that has not ended.
	listing []*mvccpb.KeyValue
	// identity is the value that tells this installation's data from any other.
	identity []byte
}

// follow delivers until ctx ends or etcd is lost. It starts with one delivery of
// what the subscriber has missed, even if that is nothing.
func (m *mirror) follow(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return m.probe(ctx) })
	group.Go(func() error { return m.keysUnder(prefix).FollowPastCompaction(ctx, m.deliver) })
	return group.Wait()
}

func (m *mirror) deliver(batch etcdwatch.Batch) error {
	kvs := batch.KVs
	if batch.Begins {
		m.listing = nil
	}
	if batch.Listing {
		m.listing = append(m.listing, kvs...)
		if !batch.Ends {
			return nil
		}
		kvs, m.listing = m.missed(m.listing), nil
	}
	var changes []store.Change
	for _, kv := range kvs {
		change, err := m.record(kv)
		if err != nil {
			return err
		} else if change != nil {
			changes = append(changes, change)
		}
	}
	m.subscriber.Apply(changes)
	if m.lastDelivered() == 0 {
		m.subscriber.Connected()
		m.logger.Info("loaded the configuration from etcd", "revision", batch.Revision)
	}
	m.setDelivered(batch.Revision)
	return nil
}

// missed returns the changes that lead from what was delivered to a whole listing,
// as a watch would have reported them.
func (m *mirror) missed(listing []*mvccpb.KeyValue) (changes []*mvccpb.KeyValue) {
	sortByAge(listing)
	gone := maps.Clone(m.seen)
	for _, kv := range listing {
		delete(gone, string(kv.Key))
		if m.seen[string(kv.Key)] != versionOf(kv) {
			changes = append(changes, kv)
		}
	}
	for key := range gone {
		changes = append(changes, &mvccpb.KeyValue{Key: []byte(key)})
	}
	return changes
}

var errReplaced = fmt.Errorf("%w: etcd was emptied, or holds another installation now; restart warrend to use what is there now", store.ErrIncompatible)

// version tells two states of a key apart. The checksum matters after etcd is
// restored from a snapshot, when revisions are used a second time.
type version struct {
	revision int64
	checksum uint32
}

func versionOf(kv *mvccpb.KeyValue) version {
	return version{kv.ModRevision, crc32.ChecksumIEEE(kv.Value)}
}

// probe fails when etcd stops answering, which a watch would not report.
func (m *mirror) probe(ctx context.Context) error {
	for backoff.Sleep(ctx, probeInterval) {
		delivered := m.lastDelivered()
		result, err := conn{client: m.client, timeout: probeTimeout}.do(ctx, clientv3.OpGet(formatKey))
		if err != nil {
			return err
		}
		if now := result.Get().Header.Revision; now < delivered {
			return fmt.Errorf("etcd went back from revision %d to %d", delivered, now)
		}
	}
	return ctx.Err()
}

// record notes a key's new state, and returns what that means to the subscriber, if
// anything. Its only error is store.ErrIncompatible.
func (m *mirror) record(kv *mvccpb.KeyValue) (store.Change, error) {
	key := string(kv.Key)
	if kv.CreateRevision == 0 {
		kv = nil
		delete(m.seen, key)
	} else {
		m.seen[key] = versionOf(kv)
	}

	// Stopping leaves the gateways their configuration, which following an etcd
	// that has been wiped would take from them.
	switch isIdentity := key == keysKey || key == kubernetesKey; {
	case (key == formatKey || isIdentity) && kv == nil:
		return nil, errReplaced
	case key == formatKey:
		return nil, store.CheckFormat("etcd", kv.Value)
	case isIdentity:
		if m.identity != nil && !bytes.Equal(m.identity, kv.Value) {
			return nil, errReplaced
		}
		m.identity = kv.Value
	}

	change, err := decodeChange(key, kv)
	if err != nil {
		m.logger.Error("ignoring a damaged value in etcd", "error", err)
		return nil, nil
	}
	return change, nil
}
