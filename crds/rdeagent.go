package crds

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// RDEAgent is a remote development workload, whose services are reachable at
// stable addresses through one outbound tunnel.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=rde
// +kubebuilder:printcolumn:name=Owner,type=string,JSONPath=`.spec.owner`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Addresses,type=string,JSONPath=`.status.addresses`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Image,type=string,priority=1,JSONPath=`.spec.workloadContainer.image`
// +kubebuilder:printcolumn:name=Gateway,type=string,priority=1,JSONPath=`.status.agent.gateway`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type RDEAgent struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec says who owns the workload and which services it has.
	Spec RDEAgentSpec `json:"spec"`
	// Status says where the services are and whether they can be reached.
	// +optional
	Status RDEAgentStatus `json:"status,omitzero"`
}

// RDEAgentList is a list of RDEAgents.
//
// +kubebuilder:object:root=true
type RDEAgentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []RDEAgent `json:"items"`
}

// RDEAgentSpec is what the author of an RDEAgent asks for.
type RDEAgentSpec struct {
	// Owner is the user who owns the workload, such as alice or alice@example.com. It is part of
	// every host name and cannot be changed.
	Owner string `json:"owner"`

	// Alias replaces the RDEAgent's name in its identity and host names, so that two owners in one
	// namespace can each have a "studio". It cannot be changed.
	Alias string `json:"alias,omitempty"`

	// Services are the workload's ports that users can reach. There can be at most 64.
	// +listType=map
	// +listMapKey=name
	Services []Service `json:"services,omitempty"`

	// LocalTarget declares a single TCP service named "default", such as localhost:2222. It is an
	// older form of services, and cannot be combined with that field.
	LocalTarget string `json:"localTarget,omitempty"`

	// ServerURL is the address that the agent in the workload's pod connects to, such as
	// wss://warren.example.com/ws. The default is this installation's gateway.
	ServerURL string `json:"serverUrl,omitempty"`

	// AuthSecret names a Secret in the same namespace whose key "token" holds the agent's token.
	// If it is not set, Warren generates a token.
	AuthSecret string `json:"authSecret,omitempty"`

	// TTL is how long the workload may be idle before it sleeps. It is a number of seconds, or a
	// duration such as 30m, 1h30m or 1d. If it is 0 or not set, the workload never sleeps by
	// itself.
	TTL *intstr.IntOrString `json:"ttl,omitempty"`

	// SleepMode is what sleep does to the workload's processes: stop ends them, and freeze pauses
	// them until the wake. The default is freeze for a container on one machine, and otherwise
	// stop. A pod cannot be frozen.
	SleepMode SleepMode `json:"sleepMode,omitempty"`

	// StopAfter is how long a workload stays frozen before its processes are ended. It is written
	// as ttl is. The default is 72h, and 0 means never.
	StopAfter *intstr.IntOrString `json:"stopAfter,omitempty"`

	// Ephemeral allows a pod that has no persistent volume to sleep, which erases its files.
	// Unless this is true, ttl has no effect on such a pod.
	Ephemeral bool `json:"ephemeral,omitempty"`

	// QuietBelow is a number of bytes per minute, such as 4Ki. A connection that carries less
	// traffic than this does not keep the workload awake.
	QuietBelow *resource.Quantity `json:"quietBelow,omitempty"`

	// BusyAbove is an amount of CPU, such as 500m. A workload that uses more than this stays awake
	// even when nobody is connected.
	BusyAbove *resource.Quantity `json:"busyAbove,omitempty"`

	// Suspended stops the workload, which then gets no traffic but keeps its addresses. If a
	// manifest does not set this field, "warren apply" keeps its current value.
	Suspended bool `json:"suspended,omitempty"`

	// WorkloadContainer is the container that runs the services, written as for Kubernetes. Its
	// name is optional. If this field is not set, Warren runs nothing, and you run the agent yourself.
	// +kubebuilder:validation:Schemaless
	WorkloadContainer *corev1.Container `json:"workloadContainer,omitempty"`

	// The template stays raw because an overlay must tell a field that is absent
	// from one that is empty, which corev1.PodTemplateSpec cannot.

	// PodTemplate is a partial pod template, with metadata and spec, that Warren merges into the
	// workload's pod. Use it for settings such as volumes, tolerations and annotations. "kubectl
	// explain deployment.spec.template" lists its fields.
	// +kubebuilder:validation:Schemaless
	PodTemplate *runtime.RawExtension `json:"podTemplate,omitempty"`

	// Build makes the workload container's image from a Dockerfile, or adds dev container
	// features to it. Only a container engine can build, so a pod cannot have this field.
	Build *Build `json:"build,omitempty"`

	// Setup prepares the workload container for a developer, with a home directory that lasts and
	// a clone of a repository. Unless the container has a command, Warren's own program is then
	// its main process.
	Setup *Setup `json:"setup,omitempty"`

	// AutoPorts is how many of the ports on which the workload starts to listen get a link that
	// only the owner can open. It can be at most 32. If it is 0 or not set, none does.
	AutoPorts int32 `json:"autoPorts,omitempty"`

	// Storage lists the workload container's persistent volumes. There can be at most 16.
	// +listType=map
	// +listMapKey=name
	Storage []Storage `json:"storage,omitempty"`

	// SSHPublicKeys are the lines of an authorized_keys file for the workload container, or for an
	// agent that runs with --authorized-keys. There can be at most 64.
	// +listType=atomic
	SSHPublicKeys []string `json:"sshPublicKeys,omitempty"`

	// SSHUser is the login name that "warren ssh" uses. If it is not set, ssh chooses the name.
	SSHUser string `json:"sshUser,omitempty"`
}

// Service is one port of a workload, and who may reach it.
type Service struct {
	// Name identifies the service within this RDEAgent, and is part of an HTTP service's host
	// names. It must be a DNS label that does not contain "--".
	Name string `json:"name"`

	// Port is the port on which the service listens. The agent connects to it on localhost.
	// An SSH service has no port, and every other service needs one.
	Port int32 `json:"port,omitempty"`

	// Protocol is TCP, UDP, HTTP or SSH, in upper or lower case. Gateways route TCP and UDP by port,
	// and HTTP by host name. Warren serves SSH itself, and only to users who have logged in to Warren.
	Protocol Protocol `json:"protocol"`

	// ExternalPort is the gateway's port for a public TCP or UDP service. If it is not set, Warren
	// allocates a port, and keeps it for as long as the service exists. A TCP and a UDP service of
	// one RDEAgent may have the same number.
	ExternalPort int32 `json:"externalPort,omitempty"`

	// Access says who may reach the service: owner (the owner, the users in sharedWith and
	// administrators), authenticated (every user) or public (anyone). The default is owner for an
	// HTTP service and for a service with sharedWith. For other TCP and UDP services the server's
	// --default-tcp-access decides. Only a public TCP or UDP service gets a port on the gateway.
	Access Access `json:"access,omitempty"`

	// SharedWith lists other users who may reach the service as its owner can. Write a group as
	// group:NAME. There can be at most 256 entries.
	// +listType=atomic
	SharedWith []string `json:"sharedWith,omitempty"`

	// AllowFrom lists the IP addresses and CIDRs that clients may connect from. If it is empty,
	// they may connect from anywhere. There can be at most 256 entries.
	// +listType=atomic
	AllowFrom []string `json:"allowFrom,omitempty"`

	// AppProtocol is h2c for an HTTP service that speaks HTTP/2 without TLS, as gRPC servers do.
	// If it is not set, the gateway uses HTTP/1.1.
	AppProtocol string `json:"appProtocol,omitempty"`

	// RewriteHost makes requests to an HTTP service look as if they were sent to localhost. Use it
	// for an app that accepts no other host name.
	RewriteHost bool `json:"rewriteHost,omitempty"`
}

// Protocol is how a service is routed.
type Protocol string

// The protocols, as they are stored.
const (
	ProtocolTCP  Protocol = "TCP"
	ProtocolUDP  Protocol = "UDP"
	ProtocolHTTP Protocol = "HTTP"
	ProtocolSSH  Protocol = "SSH"
)

// RoutedByPort reports whether a public service of this protocol gets a port of its own on the gateways.
func (p Protocol) RoutedByPort() bool { return p == ProtocolTCP || p == ProtocolUDP }

// SleepMode is what sleep does to a workload's processes.
type SleepMode string

// The modes of sleep.
const (
	SleepStop   SleepMode = "stop"
	SleepFreeze SleepMode = "freeze"
)

// Access is who may reach a service.
type Access string

// The kinds of access, from the narrowest.
const (
	AccessOwner         Access = "owner"
	AccessAuthenticated Access = "authenticated"
	AccessPublic        Access = "public"
)

// AppProtocolH2C is HTTP/2 without TLS.
const AppProtocolH2C = "h2c"

// Storage is a persistent volume of the workload container.
type Storage struct {
	// Name identifies the volume within this RDEAgent. It must be a DNS label.
	Name string `json:"name"`
	// Size is the capacity to claim, such as 20Gi.
	Size resource.Quantity `json:"size"`
	// MountPath is the absolute path of the volume in the workload container. Leave it out for a
	// volume that only the containers of podTemplate mount.
	MountPath string `json:"mountPath,omitempty"`
	// StorageClass is the storage class of the volume's claim. If it is not set, the cluster's
	// default class applies.
	StorageClass string `json:"storageClass,omitempty"`
	// ReclaimPolicy says what happens when the RDEAgent is deleted. Retain, the default, keeps the
	// claim. Delete deletes the claim and its data.
	ReclaimPolicy ReclaimPolicy `json:"reclaimPolicy,omitempty"`
}

// ReclaimPolicy is what becomes of a volume when its RDEAgent is deleted.
type ReclaimPolicy string

// The policies.
const (
	ReclaimRetain ReclaimPolicy = "Retain"
	ReclaimDelete ReclaimPolicy = "Delete"
)
