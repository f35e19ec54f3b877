package etcdmember

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/test/must"
)

func TestNodeDaemonsHaveOnlyTheirOwnKeys(t *testing.T) {
	member, nodes := newCluster(t)[0], Config{CertDir: newCertDir(t)}.tlsInfo()
	member.config.Members, member.config.ClientCAFile = member.config.Members[:1], filepath.Join(t.TempDir(), "cas")
	cas := slices.Concat(must.Get(os.ReadFile(member.config.tlsInfo().TrustedCAFile))(t), must.Get(os.ReadFile(nodes.TrustedCAFile))(t))
	must.Do(t, os.WriteFile(member.config.ClientCAFile, cas, 0o600))
	start(member)
	nodes.TrustedCAFile = member.config.tlsInfo().TrustedCAFile
	nodeTLS := must.Get(nodes.ClientConfig())(t)
	node := must.Get(clientv3.New(clientv3.Config{Endpoints: []string{member.clientURL()}, TLS: nodeTLS, Logger: zap.NewNop()}))(t)
	defer node.Close()
	trusted := must.Get(clientv3.New(clientv3.Config{Endpoints: []string{member.clientURL()}, TLS: member.clientTLS, Logger: zap.NewNop()}))(t)
	defer trusted.Close()

	const session = "/warren/sessions/1"
	ctx, ip := t.Context(), netip.MustParseAddr("192.0.2.1")
	lease := must.Get(trusted.Grant(ctx, 600))(t).ID
	must.Get(trusted.Put(ctx, session, "x", clientv3.WithLease(lease)))(t)
	for name, err := range map[string]error{
		"reading routing":      second(node.Get(ctx, session)),
		"reading past the end": second(node.Get(ctx, coordination.Prefix, clientv3.WithFromKey())),
		"writing routing":      second(node.Put(ctx, session, "y")),
		"writing in a Txn":     second(node.Txn(ctx).Then(clientv3.OpPut(coordination.Wakes.Key(ip), ""), clientv3.OpPut(session, "y")).Commit()),
		"writing the list":     second(node.Put(ctx, coordination.List.Key(ip), "y")),
		"leading":              second(node.Put(ctx, election.Key, "y")),
		"deleting":             second(node.Delete(ctx, session)),
		"revoking a lease":     second(node.Revoke(ctx, lease)),
		"keeping one alive":    second(node.KeepAliveOnce(ctx, lease)),
		"adding a member":      second(node.MemberAdd(ctx, []string{"https://localhost:1"})),
	} {
		if !errors.Is(err, rpctypes.ErrPermissionDenied) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if reaches(nodeTLS, member.self.url()) {
		t.Error("the node's certificate passed for a member's")
	}

	// All that a daemon does works: it joins, follows the list, asks for a wake and stays connected.
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	var daemon *coordination.Member
	daemon = coordination.NewMember(coordination.MemberConfig{
		Client: node, Node: "node1", Pushed: func(coordination.Kind, int) {}, Logger: slog.New(slog.DiscardHandler),
		Connected: func(err error) {
			if err != nil && ctx.Err() == nil {
				t.Errorf("the daemon lost etcd: %v", err)
			}
		},
		Deliver: func(_ context.Context, batch coordination.Batch, agree func()) {
			if agree(); len(batch.Changes) > 0 {
				daemon.Wake(ip, time.Now())
			}
		},
	})
	running.Go(func() { daemon.Run(ctx) })
	must.Get(trusted.Put(ctx, coordination.List.Key(ip), coordination.Encode(&coordination.Service{IP: ip})))(t)
	must.Await(t, "a wake", func() bool { return must.Get(trusted.Get(ctx, coordination.Wakes.Key(ip)))(t).Count == 1 })
	heartbeat := must.Get(node.Get(ctx, coordination.Prefix+string(coordination.Nodes)+"node1"))(t).Kvs[0]
	must.Get(node.KeepAliveOnce(ctx, clientv3.LeaseID(heartbeat.Lease)))(t)
}

func second[T any](_ T, err error) error { return err }
