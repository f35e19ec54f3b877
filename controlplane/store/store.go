// Package store keeps the control plane's state in etcd. It alone knows the
// keys and their values, which docs/internals/storage.md describes.
//
// Every write returns a revision, for which a mirror can be awaited.
package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	prefix = "/warren/"

	formatKey  = prefix + "format"
	keysKey    = prefix + "keys"
	barrierKey = prefix + "barrier"
	// kubernetesKey takes the place of keysKey when the keys are in Kubernetes.
	kubernetesKey = prefix + "kubernetes"

	rdeAgentsPrefix   = prefix + "rdeagents/"
	statusPrefix      = prefix + "status/"
	agentTokensPrefix = prefix + "agent-tokens/"
	revokedPrefix     = prefix + "revoked/"
	generationsPrefix = prefix + "generations/"
	gatewaysPrefix    = prefix + "gateways/"
	reportersPrefix   = prefix + "reporters/"
	scalePrefix       = prefix + "scale/"
	asksPrefix        = prefix + "asks/"
	proxiesPrefix     = prefix + "proxies/"
	sessionsPrefix    = prefix + "sessions/"

	// formatVersion counts changes that older programs cannot work with. New
	// keys and new fields are not among them.
	formatVersion = 1
)

const (
	// requestTimeout bounds each request, as etcd's client would wait for ever.
	requestTimeout = 4 * time.Second
	// maxOps and maxBytes keep a transaction within etcd's default limits.
	maxOps   = 128
	maxBytes = 1 << 20
	pageSize = 1000
)

// The errors that callers can act on.
var (
	// ErrUnavailable means that there was no answer. A write may still take effect.
	ErrUnavailable = errors.New("unavailable")
	// ErrIncompatible means that this process must stop using what is stored.
	ErrIncompatible = errors.New("cannot use the stored data")
	ErrNotFound     = errors.New("not found")
	// ErrConflict means that a write's condition did not hold.
	ErrConflict = errors.New("changed by another writer")
)

// A Refusal is an error whose message is meant for the user who made the request.
type Refusal struct{ Message string }

func (r *Refusal) Error() string { return r.Message }

// A Store is safe for concurrent use, also by several processes on one etcd.
type Store struct{ client *clientv3.Client }

// Open marks an unused etcd with the format version, and refuses one that has
// a newer version.
func Open(ctx context.Context, client *clientv3.Client) (*Store, error) {
	s := &Store{client: client}
	format, err := s.createOnce(ctx, formatKey, Format())
	if err != nil {
		return nil, fmt.Errorf("reading the format version: %w", err)
	}
	if err := CheckFormat("etcd", format); err != nil {
		return nil, err
	}
	return s, nil
}

// Format returns the format version as it is stored.
func Format() []byte { return []byte(strconv.Itoa(formatVersion)) }

// CheckFormat fails with ErrIncompatible unless this program can work with the
// format version that was found in the place named where.
func CheckFormat(where string, value []byte) error {
	if string(value) == restoring {
		return fmt.Errorf("%w: a restore into %s has not finished; run \"warrend restore\" again if it has stopped", ErrIncompatible, where)
	}
	found, err := strconv.Atoi(string(value))
	if err != nil {
		return fmt.Errorf("%w: %s holds no format version", ErrIncompatible, where)
	}
	if found > formatVersion {
		return fmt.Errorf("%w: %s has format version %d, newer than this program's %d; upgrade warrend", ErrIncompatible, where, found, formatVersion)
	}
	return nil
}

// ServeKubernetes marks etcd as holding only the passing state of the Kubernetes
// installation with an ID. It fails with ErrIncompatible if etcd has another use.
func (s *Store) ServeKubernetes(ctx context.Context, installation string) error {
	// The random part lets a mirror see that etcd has been emptied and used again.
	mark, err := s.claim(ctx, kubernetesKey, []byte(installation+" "+rand.Text()), keysKey)
	if owner, _, _ := strings.Cut(string(mark), " "); err == nil && owner != installation {
		return fmt.Errorf("%w: this etcd serves the Kubernetes installation %s; each installation needs its own", ErrIncompatible, owner)
	}
	return err
}

// claim is createOnce for one of the two keys that say how etcd is used, and
// requires that the other is absent.
func (s *Store) claim(ctx context.Context, key string, value []byte, other string) ([]byte, error) {
	txn, err := s.commit(ctx, []clientv3.Cmp{modified(other, 0)},
		clientv3.OpTxn([]clientv3.Cmp{modified(key, 0)}, []clientv3.Op{clientv3.OpPut(key, string(value))}, nil),
		clientv3.OpGet(key))
	switch {
	case errors.Is(err, ErrConflict) && other == kubernetesKey:
		return nil, fmt.Errorf("%w: this etcd serves control planes that run with --kubernetes", ErrIncompatible)
	case errors.Is(err, ErrConflict):
		return nil, fmt.Errorf("%w: this etcd holds an installation that runs without --kubernetes; each installation needs its own", ErrIncompatible)
	case err != nil:
		return nil, err
	}
	return found(txn, 1).Value, nil
}

// Holds returns ErrConflict unless a comparison, such as a leader's fence, holds now.
func (s *Store) Holds(ctx context.Context, condition clientv3.Cmp) error {
	// Without an operation, etcd would answer from a member that may be behind.
	_, err := s.commit(ctx, []clientv3.Cmp{condition}, clientv3.OpGet(formatKey))
	return err
}

// createOnce stores value unless key exists, and returns what key then holds.
func (s *Store) createOnce(ctx context.Context, key string, value []byte) ([]byte, error) {
	result, err := s.do(ctx, clientv3.OpTxn(
		[]clientv3.Cmp{modified(key, 0)},
		[]clientv3.Op{clientv3.OpPut(key, string(value)), clientv3.OpGet(key)},
		[]clientv3.Op{clientv3.OpGet(key)}))
	if err != nil {
		return nil, err
	}
	return found(result.Txn(), len(result.Txn().Responses)-1).Value, nil
}

// modified holds if key was last written at revision. Zero means absent.
func modified(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(key), "=", revision)
}

// commit runs ops in one transaction, or returns ErrConflict.
func (s *Store) commit(ctx context.Context, conditions []clientv3.Cmp, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	result, err := s.do(ctx, clientv3.OpTxn(conditions, ops, nil))
	if err != nil {
		return nil, err
	}
	if !result.Txn().Succeeded {
		return nil, ErrConflict
	}
	return result.Txn(), nil
}

// read returns the keys as of one revision. An absent one is nil, whose
// getters return zero.
func (s *Store) read(ctx context.Context, keys ...string) ([]*mvccpb.KeyValue, error) {
	ops := make([]clientv3.Op, len(keys))
	for i, key := range keys {
		ops[i] = clientv3.OpGet(key)
	}
	txn, err := s.commit(ctx, nil, ops...)
	if err != nil {
		return nil, err
	}
	kvs := make([]*mvccpb.KeyValue, len(keys))
	for i := range kvs {
		kvs[i] = found(txn, i)
	}
	return kvs, nil
}

func found(txn *clientv3.TxnResponse, op int) *mvccpb.KeyValue {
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

// list returns every key under a prefix as of one revision, and that revision.
func (s *Store) list(ctx context.Context, under string) (kvs []*mvccpb.KeyValue, revision int64, err error) {
	return s.listAt(ctx, under, 0)
}

// listAt is list as of a given revision, or with 0 the latest.
func (s *Store) listAt(ctx context.Context, under string, revision int64) (kvs []*mvccpb.KeyValue, _ int64, err error) {
	end := clientv3.WithRange(clientv3.GetPrefixRangeEnd(under))
	for from := under; ; from = string(kvs[len(kvs)-1].Key) + "\x00" {
		result, err := s.do(ctx, clientv3.OpGet(from, end, clientv3.WithLimit(pageSize), clientv3.WithRev(revision)))
		if err != nil {
			return nil, 0, err
		}
		page := result.Get()
		if revision == 0 {
			revision = page.Header.Revision
		}
		if kvs = append(kvs, page.Kvs...); !page.More {
			return kvs, revision, nil
		}
	}
}

func (s *Store) do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	return request(ctx, func(ctx context.Context) (clientv3.OpResponse, error) { return s.client.Do(ctx, op) })
}

// request bounds one call of etcd's client, and marks the errors that say that
// etcd is away as ErrUnavailable.
func request[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := call(bounded)
	if err == nil {
		return result, nil
	}
	code := status.Code(err)
	if etcdErr, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = etcdErr.Code()
	}
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case bounded.Err() != nil, code == codes.DeadlineExceeded, errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("etcd is %w: no answer in %v", ErrUnavailable, requestTimeout)
	case code == codes.Unavailable, errors.Is(err, rpctypes.ErrTooManyRequests):
		err = fmt.Errorf("etcd is %w: %w", ErrUnavailable, err)
	}
	return result, err
}

// batches groups operations into transactions of at most limit operations and
// maxBytes of values.
type batches struct {
	limit int
	all   [][]clientv3.Op
	// size is that of the last transaction's values.
	size int
}

func (b *batches) add(op clientv3.Op, size int) {
	last := len(b.all) - 1
	if last < 0 || len(b.all[last]) == b.limit || b.size+size > maxBytes {
		b.all, b.size = append(b.all, nil), 0
		last++
	}
	b.all[last], b.size = append(b.all[last], op), b.size+size
}

// cut makes the next operation the first of a transaction.
func (b *batches) cut() { b.size = maxBytes + 1 }
