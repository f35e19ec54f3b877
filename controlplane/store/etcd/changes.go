package etcd

import (
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/controlplane/store"
	"github.com/warren-rde/warren/crds"
)

// decodeChange says what it means that key now holds kv, or is gone if kv is
// nil. The Change is nil for a key that is of no concern to a mirror, such as
// one that a newer program writes.
func decodeChange(key string, kv *mvccpb.KeyValue) (change store.Change, err error) {
	kind, name, _ := strings.Cut(strings.TrimPrefix(key, prefix), "/")
	switch prefix + kind + "/" {
	case rdeAgentsPrefix:
		c := store.RDEAgentChange{Key: name, Created: kv.GetCreateRevision(), Modified: kv.GetModRevision()}
		if kv != nil {
			c.Agent, err = decodeRDEAgent(kv)
		}
		return c, err
	case statusPrefix:
		status, err := decode[crds.RDEAgentStatus](kv)
		return store.StatusChange{UID: types.UID(name), Status: status}, err
	case agentTokensPrefix:
		tokens, err := decode[[]store.AgentToken](kv)
		return store.AgentTokensChange{UID: types.UID(name), Tokens: tokens}, err
	case scalePrefix:
		state, err := decode[workloads.State](kv)
		return store.ScaleChange{UID: types.UID(name), State: state, Revision: kv.GetModRevision()}, err
	case requestsPrefix:
		request, err := decode[store.PowerRequest](kv)
		return store.PowerRequestChange{UID: types.UID(name), Request: request, Revision: kv.GetModRevision()}, err
	case revokedPrefix:
		return store.RevocationChange{ID: name, Revoked: kv != nil}, nil
	case generationsPrefix:
		generation, err := decode[int64](kv)
		return store.GenerationChange{User: name, Generation: generation}, err
	case gatewaysPrefix:
		gateway, err := decode[*store.Gateway](kv)
		return store.GatewayChange{ID: name, Gateway: gateway}, err
	case sessionsPrefix:
		gatewayID, id, _ := strings.Cut(name, "/")
		session, err := decode[*store.Session](kv)
		return store.SessionChange{GatewayID: gatewayID, ID: id, Session: session, Created: kv.GetCreateRevision()}, err
	}
	return nil, nil
}
