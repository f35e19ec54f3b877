package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/store"
)

// An Entry is a key that outlasts every process, with its value.
type Entry struct {
	Key   string `json:"key"`
	Value []byte `json:"value"`
}

// Export returns an installation as of one revision, oldest key first. It only reads.
func Export(ctx context.Context, client *clientv3.Client) ([]Entry, error) {
	c := conn{client: client, timeout: requestTimeout}
	own, revision, err := c.list(ctx, prefix)
	if err != nil {
		return nil, err
	}
	records, _, err := c.listAt(ctx, corePrefix, revision)
	if err != nil {
		return nil, err
	}
	kvs := slices.Concat(own, records)
	sortByAge(kvs)
	var entries []Entry
	for _, kv := range kvs {
		// A request to sleep or wake is meant for now, not for the day of a restore.
		if key := string(kv.Key); kv.Lease == 0 && !strings.HasPrefix(key, requestsPrefix) {
			entries = append(entries, Entry{key, kv.Value})
		}
	}
	return entries, CheckEntries("etcd", entries)
}

func valueOf(entries []Entry, key string) []byte {
	if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Key == key }); i >= 0 {
		return entries[i].Value
	}
	return nil
}

// CheckEntries fails unless they are an installation that this program can work with.
func CheckEntries(where string, entries []Entry) error {
	format := valueOf(entries, formatKey)
	if format != nil {
		if err := store.CheckFormat(where, format); err != nil {
			return err
		}
	}
	if valueOf(entries, kubernetesKey) != nil {
		return fmt.Errorf("%s serves an installation that keeps its state in Kubernetes; use --kubernetes", where)
	} else if format == nil || valueOf(entries, keysKey) == nil {
		return fmt.Errorf("%s holds no installation", where)
	}
	for _, e := range entries {
		if !strings.HasPrefix(e.Key, prefix) && !strings.HasPrefix(e.Key, corePrefix) {
			return fmt.Errorf("%s has the key %q, which is not Warren's", where, e.Key)
		}
	}
	return nil
}

// Import writes what Export returned into an etcd that holds no installation. Until
// it has finished, Open refuses that etcd and Import can be repeated.
func Import(ctx context.Context, client *clientv3.Client, entries []Entry) error {
	if err := CheckEntries("the backup", entries); err != nil {
		return err
	}
	c := conn{client: client, timeout: requestTimeout}
	ours, err := c.beginRestore(ctx)
	if err != nil {
		return err
	}
	// The oldest RDEAgent keeps an identity, so no two may share a revision: each starts a group.
	groups := [][]clientv3.Op{nil}
	for _, e := range entries {
		if strings.HasPrefix(e.Key, rdeAgentsPrefix) {
			groups = append(groups, nil)
		}
		if last := len(groups) - 1; e.Key != formatKey {
			groups[last] = append(groups[last], clientv3.OpPut(e.Key, string(e.Value)))
		}
	}
	for _, ops := range append(groups, []clientv3.Op{clientv3.OpPut(formatKey, string(valueOf(entries, formatKey)))}) {
		if err := c.writeAll(ctx, []clientv3.Cmp{ours}, ops); errors.Is(err, store.ErrConflict) {
			return errors.New("another restore has taken over")
		} else if err != nil {
			return fmt.Errorf("the restore is incomplete, so run it again: %w", err)
		}
	}
	return nil
}

// beginRestore returns a comparison that holds until another restore begins.
func (c conn) beginRestore(ctx context.Context) (clientv3.Cmp, error) {
	mark := clientv3.OpPut(formatKey, store.Restoring)
	txn, err := c.commit(ctx, []clientv3.Cmp{modified(prefix, 0).WithPrefix(), modified(corePrefix, 0).WithPrefix()}, mark)
	if errors.Is(err, store.ErrConflict) {
		// One transaction cannot both delete and put a key, so the deletions go around it.
		txn, err = c.commit(ctx, []clientv3.Cmp{clientv3.Compare(clientv3.Value(formatKey), "=", store.Restoring)},
			clientv3.OpDelete(prefix, clientv3.WithRange(formatKey)),
			clientv3.OpDelete(formatKey+"\x00", clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix))),
			clientv3.OpDelete(corePrefix, clientv3.WithPrefix()), mark)
	}
	if errors.Is(err, store.ErrConflict) {
		return clientv3.Cmp{}, errors.New("there is an installation here already; restore into a new data directory or an empty etcd, before warrend first starts on it")
	} else if err != nil {
		return clientv3.Cmp{}, err
	}
	return modified(formatKey, txn.Header.Revision), nil
}
