package etcd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/internal/backoff"
	"github.com/warren-rde/warren/internal/proxystatus"
)

const (
	proxiesLeaseSeconds = 5
	proxiesInterval     = time.Second
)

// A ProxyList shares one replica's proxies with the other replicas, for people to see.
type ProxyList struct {
	conn
	key string
	own func() []proxystatus.Proxy

	// These belong to Run.
	lease   clientv3.LeaseID
	written []proxystatus.Proxy
}

// NewProxyList returns the list of a replica whose own proxies own returns.
func (s *Live) NewProxyList(own func() []proxystatus.Proxy) *ProxyList {
	return &ProxyList{conn: s.conn, key: proxiesPrefix + rand.Text(), own: own}
}

// Run keeps the replica's key until ctx ends.
func (l *ProxyList) Run(ctx context.Context) {
	for backoff.Sleep(ctx, proxiesInterval) {
		// An error is not logged here, as the mirror reports an etcd that is away.
		if err := l.publish(ctx); err != nil {
			l.lease, l.written = clientv3.NoLease, nil
		}
	}
}

// publish writes only what has changed, and nothing until there is a proxy.
func (l *ProxyList) publish(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	proxies := l.own()
	if l.lease != clientv3.NoLease {
		_, err = l.client.KeepAliveOnce(ctx, l.lease)
	} else if len(proxies) > 0 {
		l.lease, err = l.grant(ctx, proxiesLeaseSeconds)
	}
	if err != nil || slices.Equal(proxies, l.written) {
		return err
	}
	value, _ := json.Marshal(proxies) // Nothing in them can fail.
	l.written = proxies
	_, err = l.client.Put(ctx, l.key, string(value), clientv3.WithLease(l.lease))
	return err
}

// All returns every replica's proxies. The others' are a second old.
func (l *ProxyList) All(ctx context.Context) ([]proxystatus.Proxy, error) {
	kvs, _, err := l.list(ctx, proxiesPrefix)
	all := append([]proxystatus.Proxy{}, l.own()...)
	for _, kv := range kvs {
		var proxies []proxystatus.Proxy
		if string(kv.Key) != l.key && json.Unmarshal(kv.Value, &proxies) == nil {
			all = append(all, proxies...)
		}
	}
	slices.SortFunc(all, proxystatus.Proxy.Compare)
	return all, err
}
