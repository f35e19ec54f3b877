package store

import (
	"context"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Size returns the bytes in the database of the member that answers, and how many
// it may have. The quota is zero from an etcd before 3.6, which does not say.
func (s *Store) Size(ctx context.Context) (size, quota int64, err error) {
	maintenance := s.client.Maintenance
	// The client's own would dial a given member, for each call. An embedded one has no connection.
	if conn := s.client.ActiveConnection(); conn != nil {
		maintenance = clientv3.NewMaintenanceFromMaintenanceClient(etcdserverpb.NewMaintenanceClient(conn), s.client)
	}
	status, err := request(ctx, func(ctx context.Context) (*clientv3.StatusResponse, error) { return maintenance.Status(ctx, "") })
	if err != nil {
		return 0, 0, err
	}
	return status.DbSize, status.DbSizeQuota, nil
}
