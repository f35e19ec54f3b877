package restapi

import (
	"context"
	"time"
)

// Service is the read-only resource about a Kubernetes Service's sleep.
type Service struct {
	ID         string       `json:"id"`
	Name       string       `json:"name"`
	Type       string       `json:"type"`
	Namespace  string       `json:"namespace"`
	Properties ServiceState `json:"properties"`
}

// ServiceList is one page of the annotated Services, of which there are Total.
type ServiceList struct {
	Value    []Service `json:"value"`
	NextLink string    `json:"nextLink,omitempty"`
	Total    int       `json:"total"`
}

// NotWatched is the Phase of a Service that is not in the nodes' list.
const NotWatched = "unwatched"

// ServiceState is what the scaler knows of a Service.
type ServiceState struct {
	// Phase is awake, announced, asleep, waking or NotWatched.
	Phase string `json:"phase"`
	// Workload and IdleTime are its annotations, as they are written.
	Workload string `json:"workload,omitempty"`
	IdleTime string `json:"idleTime,omitempty"`
	// LastActivity is by the clock of the node SeenBy.
	LastActivity   time.Time `json:"lastActivity,omitzero"`
	SeenBy         string    `json:"seenBy,omitempty"`
	BlockedReason  string    `json:"blockedReason,omitempty"`
	BlockedMessage string    `json:"blockedMessage,omitempty"`
}

// NewService returns a state as a resource.
func NewService(namespace, name string, state ServiceState) Service {
	return Service{ID: servicePath(namespace, name), Name: name, Type: ServiceType, Namespace: namespace, Properties: state}
}

func servicePath(namespace, name string) string {
	return ResourcePath(DefaultTeam, namespace, ServiceType, name)
}

// GetService returns the state of a Kubernetes Service.
func (c *Client) GetService(ctx context.Context, namespace, name string) (ServiceState, error) {
	resource, err := get[Service](ctx, c, servicePath(namespace, name))
	return resource.Properties, err
}
