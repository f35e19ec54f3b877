package store

import (
	"context"

	"github.com/warren-rde/warren/controlplane/election"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/coordination"
)

// Installation returns the leader, and the nodes in the order of their names.
func (s *Store) Installation(ctx context.Context) (api.Installation, error) {
	kvs, err := s.read(ctx, election.Key)
	if err != nil {
		return api.Installation{}, err
	}
	leader, _ := decode[election.Record](kvs[0]) // A damaged record names nobody.
	installation := api.Installation{Leader: api.Leader{Name: leader.NodeID, Elected: leader.ElectedAt}, Nodes: []api.Node{}}
	kvs, _, err = s.list(ctx, coordination.Prefix+string(coordination.Nodes))
	for _, kv := range kvs {
		if c, _ := coordination.Decode(kv); c.Heartbeat != nil {
			installation.Nodes = append(installation.Nodes, api.Node{Name: c.Node, WatchingSince: c.Heartbeat.WatchingSince, Problem: c.Heartbeat.Problem})
		}
	}
	return installation, err
}
