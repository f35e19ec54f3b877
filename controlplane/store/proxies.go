package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/internal/proxystatus"
)

const (
	proxiesLeaseSeconds = 5
	proxiesInterval     = time.Second
)

// A ProxyBoard shares one replica's proxies with the others, for people to see.
type ProxyBoard struct {
	store *Store
	key   string
	own   func() []proxystatus.Proxy
}

// NewProxyBoard returns the board of a replica whose proxies own lists.
func (s *Store) NewProxyBoard(own func() []proxystatus.Proxy) *ProxyBoard {
	return &ProxyBoard{s, proxiesPrefix + rand.Text(), own}
}

// Run keeps the replica's key until ctx ends. It writes only what has changed, and
// nothing until there is a proxy.
func (b *ProxyBoard) Run(ctx context.Context) {
	client := b.store.client
	var lease clientv3.LeaseID
	var written []proxystatus.Proxy
	update := func(ctx context.Context) (_ struct{}, err error) {
		proxies := b.own()
		if lease != clientv3.NoLease {
			_, err = client.KeepAliveOnce(ctx, lease)
		} else if len(proxies) > 0 {
			var granted *clientv3.LeaseGrantResponse
			if granted, err = client.Grant(ctx, proxiesLeaseSeconds); err == nil {
				lease = granted.ID
			}
		}
		if err == nil && !slices.Equal(proxies, written) {
			value, _ := json.Marshal(proxies) // Nothing in them can fail.
			_, err = client.Put(ctx, b.key, string(value), clientv3.WithLease(lease))
			written = proxies
		}
		return struct{}{}, err
	}
	for tick := time.Tick(proxiesInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		// The mirror is what complains of an etcd that is away.
		if _, err := request(ctx, update); err != nil {
			lease, written = clientv3.NoLease, nil
		}
	}
}

// All returns every replica's proxies. The others' are a second old.
func (b *ProxyBoard) All(ctx context.Context) ([]proxystatus.Proxy, error) {
	kvs, _, err := b.store.list(ctx, proxiesPrefix)
	all := append([]proxystatus.Proxy{}, b.own()...)
	for _, kv := range kvs {
		var proxies []proxystatus.Proxy
		if string(kv.Key) != b.key && json.Unmarshal(kv.Value, &proxies) == nil {
			all = append(all, proxies...)
		}
	}
	slices.SortFunc(all, proxystatus.Proxy.Compare)
	return all, err
}
