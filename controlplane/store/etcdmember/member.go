// Package etcdmember runs one member of a fixed etcd cluster of one or three,
// under mutual TLS. A member that has lost its data joins again by itself.
package etcdmember

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

// readyTimeout bounds the read by which a member shows that it is ready.
const readyTimeout = time.Second

// A Member is one etcd server.
type Member struct {
	config               Config
	self                 peer
	peers                []peer // Including self.
	serverTLS, clientTLS *tls.Config
	// guard is nil if all clients have the members' CA.
	guard *nodeGuard

	serving atomic.Pointer[etcdserver.EtcdServer]
}

// New checks the configuration and reads the certificates.
func New(config Config) (*Member, error) {
	peers, err := parsePeers(config.Members)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(peers, func(p peer) bool { return p.name == config.Name })
	if i < 0 {
		return nil, fmt.Errorf("--members does not list this member, whose --name is %q", config.Name)
	}
	m := &Member{config: config, self: peers[i], peers: peers}
	if err := config.check(m.self); err != nil {
		return nil, err
	}
	if m.serverTLS, err = config.tlsInfo().ServerConfig(); err == nil {
		m.clientTLS, err = config.tlsInfo().ClientConfig()
	}
	if err != nil {
		return nil, fmt.Errorf("--cert-dir: %w", err)
	}
	if config.ClientCAFile != "" {
		if _, err := os.Stat(config.ClientCAFile); err != nil {
			return nil, fmt.Errorf("--client-ca-file: %w", err)
		}
		m.guard = &nodeGuard{members: m.clientTLS.RootCAs, server: m.serving.Load}
	}
	return m, nil
}

// Ready reports whether the member serves clients, has a leader and is up to date.
func (m *Member) Ready() bool {
	server := m.serving.Load()
	if server == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), readyTimeout)
	defer cancel()
	return server.LinearizableReadNotify(ctx) == nil
}

// Run serves until ctx ends. A leader then hands over before it stops.
func (m *Member) Run(ctx context.Context) error {
	cluster := initialCluster{peers: m.peers}
	if len(m.peers) > 1 && !wal.Exist(datadir.ToWALDir(m.config.DataDir)) {
		var err error
		cluster, err = m.awaitInitialCluster(ctx)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
	etcd, err := embed.StartEtcd(m.etcdConfig(cluster))
	if err != nil {
		return fmt.Errorf("starting etcd in %s: %w", m.config.DataDir, err)
	}
	defer m.stop(etcd)
	// etcd would wait forever for the votes of members that are gone.
	if err := memberList(etcd.Server.Cluster().Members()).within(m.peers); err != nil {
		return fmt.Errorf("%w; list it, or empty %s to start afresh", err, m.config.DataDir)
	}

	for ready := etcd.Server.ReadyNotify(); ; ready = nil {
		select {
		case <-ready:
			m.serving.Store(etcd.Server)
			m.config.Logger.Info("etcd is serving", "member", m.self.name, "id", etcd.Server.MemberID().String())
		case err := <-etcd.Err():
			return fmt.Errorf("serving etcd: %w", err)
		case <-etcd.Server.StopNotify():
			return errors.New("etcd has stopped; if it was removed from its cluster, empty --data-dir and it will join again")
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *Member) stop(etcd *embed.Etcd) {
	if m.serving.Swap(nil) == nil {
		etcd.Server.HardStop() // Close would wait for it to become ready.
	} else if err := etcd.Server.TryTransferLeadershipOnShutdown(); err != nil {
		// Close tries too, but only after it has waited for clients, which can use
		// up the time that the process is given.
		m.config.Logger.Warn("no other etcd member took over as leader", "error", err)
	}
	etcd.Close()
}
