//go:build e2e && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/netlab"
	"github.com/warren-rde/warren/test/rig"
)

const (
	etcdNameVariable    = "FAULTS_ETCD_NAME"
	etcdMembersVariable = "FAULTS_ETCD_MEMBERS"
)

// serveEtcd runs one member of etcd. Its name is its IP address.
func serveEtcd(name, members string) error {
	config := embed.NewConfig()
	config.Name, config.Dir, config.InitialCluster = name, "etcd-"+name, members
	config.ListenClientUrls = []url.URL{{Scheme: "http", Host: name + ":2379"}}
	config.ListenPeerUrls = []url.URL{{Scheme: "http", Host: name + ":2380"}}
	config.AdvertiseClientUrls, config.AdvertisePeerUrls = config.ListenClientUrls, config.ListenPeerUrls
	config.EnableGRPCGateway = false
	config.UnsafeNoFsync = true // The tests kill processes, and the kernel keeps what those wrote.
	config.LogLevel = "error"
	config.GRPCAdditionalServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(interceptor(".").intercept)}
	server, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	return <-server.Err()
}

// A member is an etcd process.
type member struct {
	*rig.Process
	host    *netlab.Host
	command rig.Command
}

func (m *member) url() string { return "http://" + m.host.IP + ":2379" }

func (c *cluster) startEtcd(t *testing.T) (endpoints string) {
	var peers, urls []string
	for range replicas {
		m := &member{host: must.Get(c.lab.AddHost())(t)}
		c.etcd = append(c.etcd, m)
		peers, urls = append(peers, fmt.Sprintf("%s=http://%[1]s:2380", m.host.IP)), append(urls, m.url())
	}
	for _, m := range c.etcd {
		m.command = rig.Command{
			Host: m.host.Host, Program: must.Get(os.Executable())(t),
			// With more threads, a member that is nearly idle spends its time waking them.
			Env: []string{etcdNameVariable + "=" + m.host.IP, etcdMembersVariable + "=" + strings.Join(peers, ","), "GOMAXPROCS=1"},
		}
		c.startMember(t, m)
	}
	return strings.Join(urls, ",")
}

func (c *cluster) startMember(t *testing.T, m *member) {
	m.Process = must.Get(c.rig.Start(m.command))(t)
	m.Name = "etcd on " + m.host.IP
}

// etcdLeader waits until every member follows a leader, and returns that.
func (c *cluster) etcdLeader(t *testing.T) (leader *member) {
	t.Helper()
	eventually(t, "etcd's leader", func() error {
		leader = nil
		for _, m := range c.etcd {
			if leads, err := m.leads(t.Context()); err != nil {
				return err
			} else if leads {
				leader = m
			}
		}
		if leader == nil {
			return errors.New("no member leads")
		}
		return nil
	})
	return leader
}

func (m *member) leads(ctx context.Context) (bool, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{m.url()}, Logger: zap.NewNop()})
	if err != nil {
		return false, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	status, err := client.Status(ctx, m.url())
	if err != nil || status.Leader == 0 {
		return false, errors.Join(fmt.Errorf("%s follows no leader", m.Name), err, m.Alive())
	}
	return status.Leader == status.Header.MemberId, nil
}
