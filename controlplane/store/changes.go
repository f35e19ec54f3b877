package store

import (
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep"
	"github.com/warren-rde/warren/crds"
)

// A Change is the new state of one stored fact. It is one of the types below.
type Change any

// RDEAgentChange has a nil Agent if that is gone. Agent has no status.
type RDEAgentChange struct {
	// Key is namespace/name.
	Key   string
	Agent *crds.RDEAgent
	// Invalid says what is wrong with a spec that Kubernetes has let through.
	Invalid error
	// Created orders RDEAgents by age. Modified is a revision.
	Created, Modified int64
}

// StatusChange has the zero Status if that is gone.
type StatusChange struct {
	UID    types.UID
	Status crds.RDEAgentStatus
	// Revision is set on Kubernetes, where a write must name the one it replaces.
	Revision int64
}

// AgentTokensChange lists all of an RDEAgent's tokens.
type AgentTokensChange struct {
	UID    types.UID
	Tokens []AgentToken
}

// RevocationChange concerns one user token.
type RevocationChange struct {
	ID      string
	Revoked bool
}

// GenerationChange has the lowest generation of a user's tokens that is valid.
type GenerationChange struct {
	User       string
	Generation int64
}

// GatewayChange has a nil Gateway if that is gone.
type GatewayChange struct {
	ID      string
	Gateway *Gateway
}

// SessionChange has a nil Session if that has ended.
type SessionChange struct {
	GatewayID, ID string
	Session       *Session
	// Created is a revision. It survives the gateway's move to another replica.
	Created int64
}

// ScaleChange has the zero State, and no Revision, if that is gone.
type ScaleChange struct {
	UID      types.UID
	State    sleep.State
	Revision int64
}

// AskChange has no Ask and no Revision once that has been dealt with.
type AskChange struct {
	UID      types.UID
	Ask      Ask
	Revision int64
}

// decodeChange says what it means that key now holds kv, or is gone if kv is
// nil. The Change is nil for a key that is of no concern to a mirror, such as
// one that a newer program writes.
func decodeChange(key string, kv *mvccpb.KeyValue) (change Change, err error) {
	kind, name, _ := strings.Cut(strings.TrimPrefix(key, prefix), "/")
	switch prefix + kind + "/" {
	case rdeAgentsPrefix:
		c := RDEAgentChange{Key: name, Created: kv.GetCreateRevision(), Modified: kv.GetModRevision()}
		if kv != nil {
			c.Agent, err = decodeRDEAgent(kv)
		}
		return c, err
	case statusPrefix:
		status, err := decode[crds.RDEAgentStatus](kv)
		return StatusChange{UID: types.UID(name), Status: status}, err
	case agentTokensPrefix:
		tokens, err := decode[[]AgentToken](kv)
		return AgentTokensChange{UID: types.UID(name), Tokens: tokens}, err
	case scalePrefix:
		state, err := decode[sleep.State](kv)
		return ScaleChange{UID: types.UID(name), State: state, Revision: kv.GetModRevision()}, err
	case asksPrefix:
		ask, err := decode[Ask](kv)
		return AskChange{UID: types.UID(name), Ask: ask, Revision: kv.GetModRevision()}, err
	case revokedPrefix:
		return RevocationChange{ID: name, Revoked: kv != nil}, nil
	case generationsPrefix:
		generation, err := decode[int64](kv)
		return GenerationChange{User: name, Generation: generation}, err
	case gatewaysPrefix:
		gateway, err := decode[*Gateway](kv)
		return GatewayChange{ID: name, Gateway: gateway}, err
	case sessionsPrefix:
		gatewayID, id, _ := strings.Cut(name, "/")
		session, err := decode[*Session](kv)
		return SessionChange{GatewayID: gatewayID, ID: id, Session: session, Created: kv.GetCreateRevision()}, err
	}
	return nil, nil
}
