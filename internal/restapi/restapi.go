// Package restapi has the wire types of Warren's HTTP API, which follow the Azure
// Resource Manager contract, and a client for it. See docs/reference/api.md.
package restapi

import (
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/crds"
)

const (
	// Version is the value of the api-version query parameter.
	Version = "2026-12-01"
	// Provider is the provider namespace of the built-in types.
	Provider = "Warren.Core"
	// DefaultTeam is the subscription that every installation has.
	DefaultTeam = "default"

	// ChangeHeader is on the answer to a PUT, and holds a Change.
	ChangeHeader = "Warren-Change"
)

// Change is what a PUT did, or in a dry run would do.
type Change string

// The changes, in kubectl's words.
const (
	Created    Change = "created"
	Configured Change = "configured"
	Unchanged  Change = "unchanged"
)

// RDEAgent is the resource. A PUT takes the labels, annotations and spec from
// it; the rest is read-only, and accepted so that what was read can be put back.
type RDEAgent struct {
	ID         string     `json:"id,omitempty"`
	Name       string     `json:"name,omitempty"`
	Type       string     `json:"type,omitempty"`
	ETag       string     `json:"etag,omitempty"`
	Properties Properties `json:"properties"`
}

// Properties are the parts of a crds.RDEAgent.
type Properties struct {
	Metadata          Metadata            `json:"metadata,omitzero"`
	Spec              crds.RDEAgentSpec   `json:"spec"`
	Status            crds.RDEAgentStatus `json:"status,omitzero"`
	ProvisioningState string              `json:"provisioningState,omitempty"`
}

// Metadata is the part of a Kubernetes object's metadata that the API has.
type Metadata struct {
	Name              string            `json:"name,omitempty"`
	Namespace         string            `json:"namespace,omitempty"`
	UID               types.UID         `json:"uid,omitempty"`
	Generation        int64             `json:"generation,omitempty"`
	CreationTimestamp metav1.Time       `json:"creationTimestamp,omitzero"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
}

// A Page is one page of a list. The last has no NextLink.
type Page[T any] struct {
	Value    []T    `json:"value"`
	NextLink string `json:"nextLink,omitempty"`
}

// UserTokenRequest is the body of createUserToken.
type UserTokenRequest struct {
	User  string `json:"user"`
	Admin bool   `json:"admin,omitempty"`
	// LifetimeSeconds is nil for the server's default.
	LifetimeSeconds *int64 `json:"lifetimeSeconds,omitempty"`
}

// Token is a new token. Agent tokens do not expire.
type Token struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires,omitzero"`
	// Command comes with an agent's token. It starts the agent on any machine that reaches the server.
	Command string `json:"command,omitempty"`
}

// RevokeTokenRequest is the body of revokeToken.
type RevokeTokenRequest struct {
	Token string `json:"token"`
}

// ErrorResponse is the body of every failure.
type ErrorResponse struct {
	Error *Error `json:"error"`
}

// Error is why the server refused a request.
type Error struct {
	// Status is the HTTP status code.
	Status  int    `json:"-"`
	Code    string `json:"code"`
	Message string `json:"message"`
	// Target is the field or parameter at fault.
	Target string `json:"target,omitempty"`
	// Details has an entry for each field at fault.
	Details []Error `json:"details,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// CodeNotFound is the Code for an RDEAgent that does not exist, or that the
// caller may not see.
const CodeNotFound = "ResourceNotFound"

// ETag returns the entity tag of a stored RDEAgent, and "" for any other.
func ETag(agent *crds.RDEAgent) string {
	if agent.ResourceVersion == "" {
		return ""
	}
	return strconv.Quote(agent.ResourceVersion)
}

// FromObject returns an RDEAgent as a resource.
func FromObject(agent *crds.RDEAgent) RDEAgent {
	return RDEAgent{
		ID:   RDEAgentPath(agent.Namespace, agent.Name),
		Name: agent.Name,
		Type: RDEAgentType,
		ETag: ETag(agent),
		Properties: Properties{
			Metadata: Metadata{
				Name: agent.Name, Namespace: agent.Namespace,
				UID: agent.UID, Generation: agent.Generation, CreationTimestamp: agent.CreationTimestamp,
				Labels: agent.Labels, Annotations: agent.Annotations,
			},
			Spec:   agent.Spec,
			Status: agent.Status,
			// A write is complete once it is answered. How the workload is doing
			// is in the status.
			ProvisioningState: "Succeeded",
		},
	}
}

// Object returns the resource in the form of a manifest.
func (r *RDEAgent) Object() *crds.RDEAgent {
	meta := r.Properties.Metadata
	return &crds.RDEAgent{
		TypeMeta: metav1.TypeMeta{APIVersion: crds.APIVersion, Kind: crds.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Name: meta.Name, Namespace: meta.Namespace,
			UID: meta.UID, Generation: meta.Generation, CreationTimestamp: meta.CreationTimestamp,
			Labels: meta.Labels, Annotations: meta.Annotations,
		},
		Spec:   r.Properties.Spec,
		Status: r.Properties.Status,
	}
}

// RDEAgentPath is ResourcePath for RDEAgents, which are all under the default team.
func RDEAgentPath(namespace, name string) string {
	return ResourcePath(DefaultTeam, namespace, RDEAgentType, name)
}
