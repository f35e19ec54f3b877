package storage

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/store"
)

// etcdStore keeps a record as its mark in JSON, a newline and its value. A mark is
// also kept by itself, so that queues need not read every record.
type etcdStore struct {
	client         *clientv3.Client
	records, marks string // prefixes
	firstPages     firstPages
}

// OnEtcd returns the store of a provider's namespace.
func OnEtcd(client *clientv3.Client, namespace string) Store {
	root := store.CorePrefix + "v1/" + strings.ToLower(namespace)
	return &etcdStore{client: client, records: root + "/records/", marks: root + "/marks/"}
}

func (s *etcdStore) do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := s.client.Do(bounded, op)
	if err != nil {
		return result, unavailable(ctx, fmt.Errorf("etcd: %w", err))
	}
	return result, nil
}

func (s *etcdStore) decode(kv *mvccpb.KeyValue) (Record, error) {
	mark, value, _ := bytes.Cut(kv.Value, []byte("\n"))
	r := Record{Key: string(kv.Key[len(s.records):]), Value: value, ETag: strconv.FormatInt(kv.ModRevision, 10)}
	if len(mark) > 0 {
		if err := json.Unmarshal(mark, &r.Work); err != nil {
			return r, fmt.Errorf("%s is damaged: %w", kv.Key, err)
		}
	}
	return r, nil
}

func (s *etcdStore) Get(ctx context.Context, key string) (Record, error) {
	result, err := s.do(ctx, clientv3.OpGet(s.records+key))
	if err != nil {
		return Record{}, err
	}
	if kvs := result.Get().Kvs; len(kvs) > 0 {
		return s.decode(kvs[0])
	}
	return Record{}, ErrNotFound
}

func (s *etcdStore) Save(ctx context.Context, r Record) (string, error) {
	if err := checkRecord(r); err != nil {
		return "", err
	}
	var mark []byte
	remark := clientv3.OpDelete(s.marks + r.Key)
	if r.Work != nil {
		mark, _ = json.Marshal(r.Work) // It has only plain fields.
		remark = clientv3.OpPut(s.marks+r.Key, string(mark))
	}
	return s.commit(ctx, r.Key, r.ETag, clientv3.OpPut(s.records+r.Key, string(mark)+"\n"+string(r.Value)), remark)
}

func (s *etcdStore) Delete(ctx context.Context, key, etag string) error {
	if etag == "" {
		return ErrConflict
	}
	_, err := s.commit(ctx, key, etag, clientv3.OpDelete(s.records+key), clientv3.OpDelete(s.marks+key))
	return err
}

func (s *etcdStore) commit(ctx context.Context, key, etag string, ops ...clientv3.Op) (string, error) {
	var conditions []clientv3.Cmp
	if etag != Whatever {
		revision, err := strconv.ParseInt(etag, 10, 64)
		if etag != "" && (err != nil || revision < 1) {
			return "", ErrConflict
		}
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(s.records+key), "=", revision))
	}
	result, err := s.do(ctx, clientv3.OpTxn(conditions, ops, nil))
	if err != nil {
		return "", err
	}
	if !result.Txn().Succeeded {
		return "", ErrConflict
	}
	return strconv.FormatInt(result.Txn().Header.Revision, 10), nil
}

func (s *etcdStore) follow(ctx context.Context, all func(map[string]*Work), changed func(string, *Work)) error {
	decode := func(kv *mvccpb.KeyValue) (key string, work *Work) {
		_ = json.Unmarshal(kv.Value, &work) // A deleted mark is empty, and reading the record reports damage.
		return string(kv.Key[len(s.marks):]), work
	}
	result, err := s.do(ctx, clientv3.OpGet(s.marks, clientv3.WithPrefix()))
	if err != nil {
		return err
	}
	marks := map[string]*Work{}
	for _, kv := range result.Get().Kvs {
		key, work := decode(kv)
		marks[key] = work
	}
	all(marks)

	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	for update := range s.client.Watch(ctx, s.marks, clientv3.WithPrefix(), clientv3.WithRev(result.Get().Header.Revision+1)) {
		if err := update.Err(); err != nil {
			return err
		}
		for _, event := range update.Events {
			changed(decode(event.Kv))
		}
	}
	return errors.New("the watch ended")
}
