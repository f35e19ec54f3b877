// Package etcdtest gives tests a real etcd that does not sync to disk. A test of
// durability opens a data directory instead.
//
// New and Serve use no sockets, so they work in a testing/synctest bubble, where
// leases and timeouts run out at their real lengths in no time.
package etcdtest

import (
	"net/url"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"

	"github.com/warren-rde/warren/test/must"
)

// New starts an empty embedded etcd that stops when the test ends, and returns
// its in-process client.
func New(t testing.TB) *clientv3.Client {
	t.Helper()
	client := v3client.New(start(t).Server)
	t.Cleanup(func() { _ = client.Close() }) // It only reports its own cancellation.
	return client
}

// start returns an etcd that is ready, and stops it when the test ends.
func start(t testing.TB, listen ...url.URL) *embed.Etcd {
	t.Helper()
	config := embed.NewConfig()
	config.Dir = t.TempDir()
	config.UnsafeNoFsync = true
	config.ListenPeerUrls, config.ListenClientUrls, config.AdvertiseClientUrls = nil, listen, listen
	config.EnableGRPCGateway = false
	// A lone member still sits out an election timeout before it leads.
	config.TickMs, config.ElectionMs = 10, 50
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	etcd := must.Get(embed.StartEtcd(config))(t)
	t.Cleanup(etcd.Close)
	select {
	case <-etcd.Server.ReadyNotify():
	case <-etcd.Server.StopNotify():
		t.Fatal("etcd stopped before it was ready")
	}
	return etcd
}
