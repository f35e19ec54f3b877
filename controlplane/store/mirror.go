package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

const (
	// A replica must notice that it has lost etcd while its gateways still have
	// time to move before their leases run out.
	probeInterval = time.Second
	probeTimeout  = 3 * time.Second
	// maxBatch stops a steady flow of events from postponing their delivery.
	maxBatch = 4096
)

var errReplaced = fmt.Errorf("%w: etcd was emptied, or holds another installation now; restart warrend to use what is there now", ErrIncompatible)

// A Mirror passes all that is stored, and then each change, to one consumer.
type Mirror struct {
	store   *Store
	logger  *slog.Logger
	deliver func(changes []Change, revision int64)

	// revision is that of the last delivery.
	revision atomic.Int64

	// These belong to the goroutine that lists and watches.
	seen map[string]version
	// mark is the value that tells this installation's data from any other.
	mark []byte
}

// version tells two states of a key apart. The checksum matters after etcd is
// restored from a snapshot, when revisions are used a second time.
type version struct {
	revision int64
	checksum uint32
}

func versionOf(kv *mvccpb.KeyValue) version {
	return version{kv.ModRevision, crc32.ChecksumIEEE(kv.Value)}
}

// NewMirror returns a Mirror. After each call of deliver, the consumer has the
// whole state as of that revision.
func (s *Store) NewMirror(logger *slog.Logger, deliver func(changes []Change, revision int64)) *Mirror {
	return &Mirror{store: s, logger: logger, deliver: deliver, seen: map[string]version{}}
}

// Follow delivers until ctx ends or etcd is lost. Unless the error is
// ErrIncompatible it can be called again, and then starts with one delivery
// of what it has missed, even if that is nothing.
func (m *Mirror) Follow(ctx context.Context) error {
	m.revision.Store(0)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return m.probe(ctx) })
	group.Go(func() error {
		for {
			err := m.catchUp(ctx)
			if err == nil {
				err = m.watch(ctx)
			}
			if !errors.Is(err, rpctypes.ErrCompacted) {
				return err
			}
		}
	})
	return group.Wait()
}

// probe fails when etcd stops answering, about which a watch says nothing.
func (m *Mirror) probe(ctx context.Context) error {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		delivered := m.revision.Load()
		attempt, cancel := context.WithTimeoutCause(ctx, probeTimeout, fmt.Errorf("etcd is %w: no answer in %v", ErrUnavailable, probeTimeout))
		result, err := m.store.do(attempt, clientv3.OpGet(formatKey))
		cancel()
		if err != nil {
			return err
		}
		if now := result.Get().Header.Revision; now < delivered {
			return fmt.Errorf("etcd went back from revision %d to %d", delivered, now)
		}
	}
}

// catchUp lists everything and delivers what differs from what was delivered.
func (m *Mirror) catchUp(ctx context.Context) error {
	kvs, revision, err := m.store.list(ctx, prefix)
	if err != nil {
		return err
	}
	// Oldest first, as a watch would have delivered them.
	slices.SortStableFunc(kvs, func(a, b *mvccpb.KeyValue) int { return cmp.Compare(a.CreateRevision, b.CreateRevision) })

	var changes []Change
	gone := maps.Clone(m.seen)
	for _, kv := range kvs {
		key := string(kv.Key)
		delete(gone, key)
		if m.seen[key] == versionOf(kv) {
			continue
		}
		if changes, err = m.record(changes, key, kv); err != nil {
			return err
		}
	}
	for key := range gone {
		if changes, err = m.record(changes, key, nil); err != nil {
			return err
		}
	}
	m.revision.Store(revision)
	m.deliver(changes, revision)
	return nil
}

func (m *Mirror) watch(ctx context.Context) error {
	// Without a required leader, a watch on a partitioned member would hang.
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	responses := m.store.client.Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(m.revision.Load()+1))

	var changes []Change
	// Whatever was recorded as seen must be delivered, also before an error.
	flush := func() {
		m.deliver(changes, m.revision.Load())
		changes = nil
	}
	for response := range responses {
		if err := response.Err(); err != nil {
			flush()
			return err
		}
		for _, event := range response.Events {
			kv := event.Kv
			if event.Type == clientv3.EventTypeDelete {
				kv = nil
			}
			var err error
			if changes, err = m.record(changes, string(event.Kv.Key), kv); err != nil {
				return err
			}
			m.revision.Store(event.Kv.ModRevision)
		}
		if len(responses) == 0 || len(changes) >= maxBatch {
			flush()
		}
	}
	return cmp.Or(ctx.Err(), errors.New("the watch ended"))
}

// record notes that key holds kv, or is gone if kv is nil, and appends what
// that means to changes. Its only error is ErrIncompatible.
func (m *Mirror) record(changes []Change, key string, kv *mvccpb.KeyValue) ([]Change, error) {
	if kv == nil {
		delete(m.seen, key)
	} else {
		m.seen[key] = versionOf(kv)
	}

	// Stopping leaves the gateways their configuration, which following an etcd
	// that has been wiped would take from them.
	switch isMark := key == keysKey || key == kubernetesKey; {
	case (key == formatKey || isMark) && kv == nil:
		return nil, errReplaced
	case key == formatKey:
		return changes, CheckFormat("etcd", kv.Value)
	case isMark:
		if m.mark != nil && !bytes.Equal(m.mark, kv.Value) {
			return nil, errReplaced
		}
		m.mark = kv.Value
	}

	change, err := decodeChange(key, kv)
	if err != nil {
		m.logger.Error("ignoring a damaged value in etcd", "error", err)
	} else if change != nil {
		changes = append(changes, change)
	}
	return changes, nil
}
