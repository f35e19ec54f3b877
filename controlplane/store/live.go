package store

import (
	"net/netip"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-rde/warren/controlplane/sleep/workloads"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/setup"
)

// A Gateway is one running gateway process.
type Gateway struct {
	Name        string         `json:"name"`
	MeshAddress netip.AddrPort `json:"meshAddress"`
	Draining    bool           `json:"draining,omitempty"`
	// ListenErrors says, by port, why the gateway cannot listen on it.
	ListenErrors map[uint16]string `json:"listenErrors,omitempty"`
	// Wakes has the epoch of sleep in which someone has asked for a workload.
	Wakes map[types.UID]uint64 `json:"wakes,omitempty"`
}

// A Session is one agent connection.
type Session struct {
	WorkloadUID types.UID `json:"workloadUid"`
	// MeshAddress repeats the gateway's, so that a session is complete in itself.
	MeshAddress netip.AddrPort               `json:"meshAddress"`
	AgentID     string                       `json:"agentId"`
	Agent       crds.AgentStatus             `json:"agent"`
	Services    map[string]crds.ServiceState `json:"services,omitempty"`
	Activity    *workloads.Report            `json:"activity,omitempty"`
	Setup       *setup.Status                `json:"setup,omitempty"`
	// FoundPorts has each port's label. It is nil until the agent has looked.
	FoundPorts map[uint16]string `json:"foundPorts,omitzero"`
}

// Starting returns nil for a session without Activity.
func (s *Session) Starting() []string {
	if s.Activity == nil {
		return nil
	}
	return s.Activity.Starting
}

// A PowerRequest is a user's request to wake or sleep. It is stored until the leader has dealt with it.
type PowerRequest string

// The requests.
const (
	WakeRequest  PowerRequest = "wake"
	SleepRequest PowerRequest = "sleep"
)

// ScaleBatch is how many decisions about sleep fit into one transaction of etcd, beside the
// allowance that etcd wants for their nested operations.
const ScaleBatch = 126
