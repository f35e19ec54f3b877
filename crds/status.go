package crds

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RDEAgentStatus is what the control plane has observed and assigned.
type RDEAgentStatus struct {
	// Phase summarizes the conditions. It is Pending, Ready, Offline, Sleeping, Waking, Suspended
	// or Failed.
	Phase Phase `json:"phase,omitempty"`

	// ObservedGeneration is the metadata.generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// ObservedRebuild is the value of the annotation frp.byai.io/rebuild that this status describes.
	// A rebuild need not change metadata.generation, so a client that waits for one compares this too.
	ObservedRebuild string `json:"observedRebuild,omitempty"`

	// Conditions say which parts of the workload work, and why the others do not.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Addresses shows the addresses of the first few services on one line. Programs should read
	// services instead.
	Addresses string `json:"addresses,omitempty"`

	// Services gives each service's address.
	// +listType=atomic
	Services []ServiceStatus `json:"services,omitempty"`

	// Ports are those on which the workload listens beyond its services, if spec.autoPorts is set.
	// +listType=atomic
	Ports []PortStatus `json:"ports,omitempty"`

	// SleepsAt is the time at which an idle workload will sleep, unless it is used before then.
	SleepsAt *metav1.Time `json:"sleepsAt,omitempty"`

	// Agent describes the agent that serves the workload, if one is connected.
	Agent *AgentStatus `json:"agent,omitempty"`
}

// ServiceStatus is where users reach one service.
type ServiceStatus struct {
	// Name is the service's name in the spec.
	Name string `json:"name"`
	// ID is the service's identity, user-{owner}-{name}-{service}.
	ID string `json:"id"`
	// Port is the gateway's port for a public TCP or UDP service.
	Port int32 `json:"port,omitempty"`
	// UDP is true if port is a UDP port.
	UDP bool `json:"udp,omitempty"`
	// Address is the host and port of a public TCP or UDP service, as host:port.
	Address string `json:"address,omitempty"`
	// URL is the address of an HTTP service.
	URL string `json:"url,omitempty"`
	// HTTPSURL is the address of an HTTP service over TLS.
	HTTPSURL string `json:"httpsUrl,omitempty"`
	// State is what the agent finds at the service's port: Listening, NotListening or
	// PortNotAllowed. It is NeedsSSHFlag for an SSH service whose agent runs without --ssh, and
	// AgentTooOld for a UDP service whose agent does not know UDP. It is not set while the state is unknown.
	State ServiceState `json:"state,omitempty"`
}

// PortStatus is a port that the agent has found, and where the owner reaches it.
type PortStatus struct {
	// Port is the port in the workload.
	Port int32 `json:"port"`
	// Label is the port's name in devcontainer.json, or that of the program that listens.
	Label string `json:"label,omitempty"`
	// URL is the port's address.
	URL string `json:"url,omitempty"`
	// HTTPSURL is its address over TLS.
	HTTPSURL string `json:"httpsUrl,omitempty"`
}

// AgentStatus describes a connected agent.
type AgentStatus struct {
	// Host is the host name of the agent's machine, as the agent reports it.
	Host string `json:"host,omitempty"`
	// Version is the agent's version, as the agent reports it.
	Version string `json:"version,omitempty"`
	// Transport is the tunnel's protocol, websocket or quic.
	Transport string `json:"transport,omitempty"`
	// Gateway names the gateway that holds the tunnel.
	Gateway string `json:"gateway,omitempty"`
	// Address is the agent's network address, as the gateway sees it.
	Address string `json:"address,omitempty"`
}

// Phase is the state of an RDEAgent in one word.
type Phase string

// The phases.
const (
	PhasePending   Phase = "Pending"
	PhaseReady     Phase = "Ready"
	PhaseOffline   Phase = "Offline"
	PhaseSleeping  Phase = "Sleeping"
	PhaseWaking    Phase = "Waking"
	PhaseSuspended Phase = "Suspended"
	PhaseFailed    Phase = "Failed"
)

// ServiceState is what an agent finds at a service's port.
type ServiceState string

// The states of a service.
const (
	ServiceListening    ServiceState = "Listening"
	ServiceNotListening ServiceState = "NotListening"
	// ServicePortNotAllowed means that the agent's --allow-ports excludes the port, or that
	// the owner added the port and another user's program listens there.
	ServicePortNotAllowed ServiceState = "PortNotAllowed"
	// ServiceNeedsSSHFlag means that the service is SSH, and the agent runs without --ssh.
	ServiceNeedsSSHFlag ServiceState = "NeedsSSHFlag"
	// ServiceAgentTooOld means that the service is UDP, and the agent does not know that protocol.
	ServiceAgentTooOld ServiceState = "AgentTooOld"
)

// The types of an RDEAgent's conditions.
const (
	// ConditionReady is true when the workload gets traffic.
	ConditionReady = "Ready"
	// ConditionAgentConnected is true while a gateway holds the agent's tunnel.
	ConditionAgentConnected = "AgentConnected"
	// ConditionPortsAssigned is true when every public TCP or UDP service has its port.
	ConditionPortsAssigned = "PortsAssigned"
	// ConditionServicesListening is true when the agent can reach every service.
	ConditionServicesListening = "ServicesListening"
	// ConditionPodReady is true when the workload's pod or container runs. An RDEAgent has
	// it only if Warren runs its workloadContainer.
	ConditionPodReady = "PodReady"
	// ConditionUpToDate is present, and false, while a change waits for a new container.
	ConditionUpToDate = "UpToDate"
	// ConditionSetUp is true when spec.setup has been carried out. While it is false, its reason
	// is Running, NeedsKey or Failed, and its message names the step.
	ConditionSetUp = "SetUp"
	// ConditionTokenAccepted is present, and false, while the token in authSecret cannot be used.
	ConditionTokenAccepted = "TokenAccepted"
	// ConditionPortsExposed is present, and false, while an assigned port cannot be reached from
	// outside the cluster.
	ConditionPortsExposed = "PortsExposed"
	// ConditionIsolated is present, and false, while the workload's pod can reach networks that it
	// should not.
	ConditionIsolated = "Isolated"
	// ConditionConflict is true when an older RDEAgent has the same identity.
	ConditionConflict = "Conflict"
	// ConditionDuplicateAgent is true while several agents are connected.
	ConditionDuplicateAgent = "DuplicateAgent"
	// ConditionIdleSleep is true if spec.ttl has an effect. Its message says why the workload is
	// awake.
	ConditionIdleSleep = "IdleSleep"
	// ConditionSleepBlocked is present while a workload cannot sleep, however idle it is.
	ConditionSleepBlocked = "SleepBlocked"
)
