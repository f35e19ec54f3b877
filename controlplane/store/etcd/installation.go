package etcd

import (
	"context"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/internal/coordination"
	"github.com/warren-rde/warren/internal/restapi"
)

// Size returns the bytes in the database of the member that answers, and how many
// it may have. The quota is zero from an etcd before 3.6, which does not say.
func (s *Live) Size(ctx context.Context) (size, quota int64, err error) {
	maintenance := s.client.Maintenance
	// The client's own would dial a given member, for each call. An embedded one has no connection.
	if conn := s.client.ActiveConnection(); conn != nil {
		maintenance = clientv3.NewMaintenanceFromMaintenanceClient(etcdserverpb.NewMaintenanceClient(conn), s.client)
	}
	status, err := request(ctx, s.conn, func(ctx context.Context) (*clientv3.StatusResponse, error) { return maintenance.Status(ctx, "") })
	if err != nil {
		return 0, 0, err
	}
	return status.DbSize, status.DbSizeQuota, nil
}

// Installation returns the leader, and the nodes in the order of their names.
func (s *Live) Installation(ctx context.Context) (restapi.Installation, error) {
	kv, err := s.get(ctx, election.Key)
	if err != nil {
		return restapi.Installation{}, err
	}
	leader, _ := decode[election.Record](kv) // A damaged record names nobody.
	installation := restapi.Installation{Leader: restapi.Leader{Name: leader.NodeID, Elected: leader.ElectedAt}, Nodes: []restapi.Node{}}
	kvs, _, err := s.list(ctx, coordination.Prefix+string(coordination.Nodes))
	for _, kv := range kvs {
		if c, _ := coordination.Decode(kv); c.Heartbeat != nil {
			installation.Nodes = append(installation.Nodes, restapi.Node{Name: c.Node, WatchingSince: c.Heartbeat.WatchingSince, Problem: c.Heartbeat.Problem})
		}
	}
	return installation, err
}
