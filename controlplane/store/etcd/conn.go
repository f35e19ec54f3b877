package etcd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/etcdwatch"
)

const (
	// requestTimeout bounds each request, as etcd's client would wait for ever.
	requestTimeout = 4 * time.Second
	// maxOps and maxBytes keep a transaction within etcd's default limits.
	maxOps   = 128
	maxBytes = 1 << 20
	pageSize = 1000
)

// A conn makes bounded requests, and returns the errors of package store.
type conn struct {
	client  *clientv3.Client
	timeout time.Duration
	// alwaysTransient makes every failure store.ErrUnavailable, a full etcd too, so that work is tried again.
	alwaysTransient bool
}

// modified holds if key was last written at revision. Zero means absent.
func modified(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(key), "=", revision)
}

// created holds if key was created at revision, and has not been deleted since.
func created(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.CreateRevision(key), "=", revision)
}

// commit runs ops in one transaction, or returns ErrConflict.
func (c conn) commit(ctx context.Context, conditions []clientv3.Cmp, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	result, err := c.do(ctx, clientv3.OpTxn(conditions, ops, nil))
	if err != nil {
		return nil, err
	}
	if !result.Txn().Succeeded {
		return nil, store.ErrConflict
	}
	return result.Txn(), nil
}

// get returns one key, or nil if it is absent.
func (c conn) get(ctx context.Context, key string) (*mvccpb.KeyValue, error) {
	result, err := c.do(ctx, clientv3.OpGet(key))
	if err != nil || len(result.Get().Kvs) == 0 {
		return nil, err
	}
	return result.Get().Kvs[0], nil
}

// read returns the keys as of one revision. An absent one is nil, whose
// getters return zero.
func (c conn) read(ctx context.Context, keys ...string) ([]*mvccpb.KeyValue, error) {
	ops := make([]clientv3.Op, len(keys))
	for i, key := range keys {
		ops[i] = clientv3.OpGet(key)
	}
	txn, err := c.commit(ctx, nil, ops...)
	if err != nil {
		return nil, err
	}
	kvs := make([]*mvccpb.KeyValue, len(keys))
	for i := range kvs {
		kvs[i] = firstKey(txn, i)
	}
	return kvs, nil
}

// firstKey returns the first key that one of a transaction's reads found, or nil.
func firstKey(txn *clientv3.TxnResponse, op int) *mvccpb.KeyValue {
	if kvs := txn.Responses[op].GetResponseRange().Kvs; len(kvs) > 0 {
		return kvs[0]
	}
	return nil
}

// decode leaves the zero value for a key that is absent.
func decode[T any](kv *mvccpb.KeyValue) (value T, err error) {
	if kv == nil {
		return value, nil
	}
	if err := json.Unmarshal(kv.Value, &value); err != nil {
		return value, fmt.Errorf("decoding %s: %w", kv.Key, err)
	}
	return value, nil
}

// write is commit for a caller that needs only the revision.
func (c conn) write(ctx context.Context, conditions []clientv3.Cmp, ops ...clientv3.Op) (revision int64, err error) {
	txn, err := c.commit(ctx, conditions, ops...)
	if err != nil {
		return 0, err
	}
	return txn.Header.Revision, nil
}

// writeAll runs any number of ops in order, in as many transactions as they need.
func (c conn) writeAll(ctx context.Context, conditions []clientv3.Cmp, ops []clientv3.Op) error {
	for len(ops) > 0 {
		n := batchLength(ops, maxOps)
		if _, err := c.commit(ctx, conditions, ops[:n]...); err != nil {
			return err
		}
		ops = ops[n:]
	}
	return nil
}

// batchLength returns how many of the first ops fit into a transaction of at most limit
// operations and maxBytes. The first always fits.
func batchLength(ops []clientv3.Op, limit int) int {
	size := 0
	for i, op := range ops {
		if op.IsTxn() {
			_, nested, _ := op.Txn()
			op = nested[0] // A batch has only transactions of one operation, as onlyIf makes them.
		}
		size += len(op.KeyBytes()) + len(op.ValueBytes())
		if i == limit || i > 0 && size > maxBytes {
			return i
		}
	}
	return len(ops)
}

// onlyIf returns op with a condition of its own, which does not fail the transaction around it.
func onlyIf(condition clientv3.Cmp, op clientv3.Op) clientv3.Op {
	return clientv3.OpTxn([]clientv3.Cmp{condition}, []clientv3.Op{op}, nil)
}

// update replaces the JSON under key with what change makes of it, and starts again if
// another writer came between. It returns ErrConflict only if one of the conditions fails.
func update[T any](ctx context.Context, c conn, key string, change func(T) (T, error), conditions ...clientv3.Cmp) (revision int64, err error) {
	for {
		kv, err := c.get(ctx, key)
		if err != nil {
			return 0, err
		}
		value, err := decode[T](kv)
		if err != nil {
			return 0, err
		}
		if value, err = change(value); err != nil {
			return 0, err
		}
		data, err := json.Marshal(value)
		if err != nil {
			return 0, err
		}
		txn, err := c.commit(ctx, conditions, onlyIf(modified(key, kv.GetModRevision()), clientv3.OpPut(key, string(data))))
		if err != nil {
			return 0, err
		}
		if txn.Responses[0].GetResponseTxn().Succeeded {
			return txn.Header.Revision, nil
		}
	}
}

// putJSON stores value as JSON, if the conditions hold.
func (c conn) putJSON(ctx context.Context, key string, value any, conditions ...clientv3.Cmp) (revision int64, err error) {
	data, err := json.Marshal(value)
	if err != nil {
		return 0, err
	}
	return c.write(ctx, conditions, clientv3.OpPut(key, string(data)))
}

func (c conn) keysUnder(prefix string) etcdwatch.Range {
	return etcdwatch.Range{Client: c.client, Prefix: prefix, PageSize: pageSize, Timeout: c.timeout}
}

// list returns every key under a prefix as of one revision, and that revision.
func (c conn) list(ctx context.Context, prefix string) (kvs []*mvccpb.KeyValue, revision int64, err error) {
	return c.listAt(ctx, prefix, 0)
}

// listAt is list as of a given revision, or with 0 the latest.
func (c conn) listAt(ctx context.Context, prefix string, at int64) (kvs []*mvccpb.KeyValue, revision int64, err error) {
	revision, err = c.keysUnder(prefix).List(ctx, at, func(page etcdwatch.Batch) error {
		kvs = append(kvs, page.KVs...)
		return nil
	})
	return kvs, revision, c.translate(ctx, err)
}

func sortByAge(kvs []*mvccpb.KeyValue) {
	slices.SortStableFunc(kvs, func(a, b *mvccpb.KeyValue) int { return cmp.Compare(a.CreateRevision, b.CreateRevision) })
}

func (c conn) do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	return request(ctx, c, func(ctx context.Context) (clientv3.OpResponse, error) { return c.client.Do(ctx, op) })
}

func (c conn) grant(ctx context.Context, seconds int64) (clientv3.LeaseID, error) {
	lease, err := request(ctx, c, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) { return c.client.Grant(ctx, seconds) })
	if err != nil {
		return clientv3.NoLease, err
	}
	return lease.ID, nil
}

// request bounds one call of etcd's client.
func request[T any](ctx context.Context, c conn, call func(context.Context) (T, error)) (T, error) {
	bounded, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	result, err := call(bounded)
	if err != nil && bounded.Err() != nil {
		err = bounded.Err()
	}
	return result, c.translate(ctx, err)
}

// translate marks the errors that say that etcd is away as store.ErrUnavailable.
func (c conn) translate(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	code := status.Code(err)
	if etcdErr, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = etcdErr.Code()
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case code == codes.DeadlineExceeded, errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("etcd is %w: no answer in %v", store.ErrUnavailable, c.timeout)
	case c.alwaysTransient, code == codes.Unavailable, errors.Is(err, rpctypes.ErrTooManyRequests):
		return fmt.Errorf("etcd is %w: %w", store.ErrUnavailable, err)
	}
	return err
}
