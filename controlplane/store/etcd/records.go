package etcd

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/utils/lru"

	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/internal/etcdwatch"
)

// records keeps a record as its Work in JSON, a newline and its value. The Work is
// also kept by itself, so that queues need not read every record.
type records struct {
	conn
	recordPrefix, workPrefix string
	// firstPages has a window for the first page of a query, by prefix.
	firstPages *lru.Cache
}

// NewRecords returns the records of a provider's namespace.
func NewRecords(client *clientv3.Client, namespace string) store.Records {
	root := corePrefix + "v1/" + strings.ToLower(namespace)
	c := conn{client: client, timeout: store.RecordTimeout, alwaysTransient: true}
	return &records{conn: c, recordPrefix: root + "/records/", workPrefix: root + "/marks/", firstPages: lru.New(maxFirstPages)}
}

func (s *records) decode(kv *mvccpb.KeyValue) (store.Record, error) {
	work, value, _ := bytes.Cut(kv.Value, []byte("\n"))
	r := store.Record{Key: string(kv.Key[len(s.recordPrefix):]), Value: value, ETag: strconv.FormatInt(kv.ModRevision, 10)}
	if len(work) > 0 {
		if err := json.Unmarshal(work, &r.Work); err != nil {
			return r, fmt.Errorf("%s is damaged: %w", kv.Key, err)
		}
	}
	return r, nil
}

func (s *records) Get(ctx context.Context, key string) (store.Record, error) {
	kv, err := s.get(ctx, s.recordPrefix+key)
	if kv == nil {
		return store.Record{}, cmp.Or(err, store.ErrNotFound)
	}
	return s.decode(kv)
}

func (s *records) Save(ctx context.Context, r store.Record) (string, error) {
	if err := store.CheckRecord(r); err != nil {
		return "", err
	}
	var work []byte
	updateWork := clientv3.OpDelete(s.workPrefix + r.Key)
	if r.Work != nil {
		work, _ = json.Marshal(r.Work) // It has only plain fields.
		updateWork = clientv3.OpPut(s.workPrefix+r.Key, string(work))
	}
	return s.writeIf(ctx, r.Key, r.ETag, clientv3.OpPut(s.recordPrefix+r.Key, string(work)+"\n"+string(r.Value)), updateWork)
}

func (s *records) Delete(ctx context.Context, key, etag string) error {
	if etag == "" {
		return store.ErrConflict
	}
	_, err := s.writeIf(ctx, key, etag, clientv3.OpDelete(s.recordPrefix+key), clientv3.OpDelete(s.workPrefix+key))
	return err
}

func (s *records) writeIf(ctx context.Context, key, etag string, ops ...clientv3.Op) (string, error) {
	var conditions []clientv3.Cmp
	if etag != store.AnyVersion {
		revision, err := strconv.ParseInt(etag, 10, 64)
		if etag != "" && (err != nil || revision < 1) {
			return "", store.ErrConflict
		}
		conditions = append(conditions, modified(s.recordPrefix+key, revision))
	}
	revision, err := s.write(ctx, conditions, ops...)
	if err != nil {
		return "", err
	}
	return strconv.FormatInt(revision, 10), nil
}

func (s *records) FollowWork(ctx context.Context, all func(map[string]*store.Work), changed func(string, *store.Work)) error {
	listed := map[string]*store.Work{}
	return s.keysUnder(s.workPrefix).Follow(ctx, func(batch etcdwatch.Batch) error {
		for _, kv := range batch.KVs {
			work, _ := decode[*store.Work](kv) // A deleted key is empty, and reading the record reports damage.
			if key := string(kv.Key[len(s.workPrefix):]); batch.Listing {
				listed[key] = work
			} else {
				changed(key, work)
			}
		}
		if batch.Ends {
			all(listed)
		}
		return nil
	})
}
