package store

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/crds"
)

// A Change is the new state of one stored fact. It is one of the types below.
type Change any

// RDEAgentChange has a nil Agent if the RDEAgent was deleted. Agent has no status.
type RDEAgentChange struct {
	// Key is namespace/name.
	Key   string
	Agent *crds.RDEAgent
	// Invalid says what is wrong with a spec that Kubernetes has let through.
	Invalid error
	// Created orders RDEAgents by age. Modified is a revision.
	Created, Modified int64
}

// StatusChange has the zero Status if the status was deleted.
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

// GatewayChange has a nil Gateway if the gateway has left.
type GatewayChange struct {
	ID      string
	Gateway *Gateway
}

// SessionChange has a nil Session if the session has ended.
type SessionChange struct {
	GatewayID, ID string
	Session       *Session
	// Created is a revision. It survives the gateway's move to another replica.
	Created int64
}

// ScaleChange has the zero State, and no Revision, if the state was deleted.
type ScaleChange struct {
	UID      types.UID
	State    workloads.State
	Revision int64
}

// PowerRequestChange has no Request and no Revision once the leader has dealt with it.
type PowerRequestChange struct {
	UID      types.UID
	Request  PowerRequest
	Revision int64
}
