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

	// Spec says whose workload this is and what it serves.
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
	// Owner is the user whom the workload belongs to, such as alice or
	// alice@example.com. It is part of every host name and cannot be changed.
	Owner string `json:"owner"`

	// Alias takes the place of the RDEAgent's name in its identity and host names,
	// so that two owners in one namespace can each have a "studio". It cannot be changed.
	Alias string `json:"alias,omitempty"`

	// Services are the workload's ports that users can reach, at most 64.
	// +listType=map
	// +listMapKey=name
	Services []Service `json:"services,omitempty"`

	// LocalTarget, such as localhost:2222, is the older way to declare one TCP
	// service, which is named "default". It cannot be combined with services.
	LocalTarget string `json:"localTarget,omitempty"`

	// ServerURL is where the agent in the workload's pod connects, such as
	// wss://warren.example.com/ws. The default is this installation's gateway.
	ServerURL string `json:"serverUrl,omitempty"`

	// AuthSecret names a Secret in the same namespace whose key "token" holds
	// the agent's token. One is generated if this is absent.
	AuthSecret string `json:"authSecret,omitempty"`

	// TTL is how long the workload may be idle before it sleeps: seconds, or a
	// duration such as 30m, 1h30m or 1d. Absent or 0 means never.
	TTL *intstr.IntOrString `json:"ttl,omitempty"`

	// Ephemeral lets a pod that has no persistent volume sleep, which erases its
	// files. Without it, ttl has no effect on such a pod.
	Ephemeral bool `json:"ephemeral,omitempty"`

	// QuietBelow is a number of bytes a minute, such as 4Ki. A connection that
	// carries less does not keep the workload awake.
	QuietBelow *resource.Quantity `json:"quietBelow,omitempty"`

	// BusyAbove is an amount of CPU, such as 500m. A workload that uses more
	// stays awake even with nobody connected.
	BusyAbove *resource.Quantity `json:"busyAbove,omitempty"`

	// Suspended stops the workload. It gets no traffic, and keeps its addresses.
	// "warren apply" leaves it as it is if a manifest does not have it.
	Suspended bool `json:"suspended,omitempty"`

	// WorkloadContainer is the Kubernetes container that runs the services. Its
	// name is optional. Without it there is no pod: the agent runs elsewhere.
	// +kubebuilder:validation:Schemaless
	WorkloadContainer *corev1.Container `json:"workloadContainer,omitempty"`

	// The template stays raw because an overlay must tell a field that is absent
	// from one that is empty, which corev1.PodTemplateSpec cannot.

	// PodTemplate is a partial pod template (metadata and spec) that is laid over
	// the workload's pod, for volumes, tolerations, annotations and the like.
	// Its fields are those of "kubectl explain deployment.spec.template".
	// +kubebuilder:validation:Schemaless
	PodTemplate *runtime.RawExtension `json:"podTemplate,omitempty"`

	// Storage lists the workload container's persistent volumes, at most 16.
	// +listType=map
	// +listMapKey=name
	Storage []Storage `json:"storage,omitempty"`

	// SSHPublicKeys are the lines of an authorized_keys file for the workload
	// container, or for an agent with --authorized-keys, at most 64.
	// +listType=atomic
	SSHPublicKeys []string `json:"sshPublicKeys,omitempty"`

	// SSHUser is the login name that "warren ssh" uses. The default is ssh's own.
	SSHUser string `json:"sshUser,omitempty"`
}

// Service is one port of a workload, and who may reach it.
type Service struct {
	// Name is a DNS label without "--", unique in this RDEAgent. It is part of
	// an HTTP service's host names.
	Name string `json:"name"`

	// Port is where the service listens on the agent's loopback.
	Port int32 `json:"port"`

	// Protocol is TCP, which is routed by port, or HTTP, which is routed by host
	// name. Case does not matter.
	Protocol Protocol `json:"protocol"`

	// ExternalPort is the gateway's port for a TCP service. If it is absent, one
	// is allocated, and kept for as long as the service exists.
	ExternalPort int32 `json:"externalPort,omitempty"`

	// Access is owner (with sharedWith and administrators), authenticated (any
	// user) or public. The default is owner for HTTP and with sharedWith, and
	// otherwise the server's choice, which is mostly owner. Only a public TCP service gets a port.
	Access Access `json:"access,omitempty"`

	// SharedWith lists further users, or groups as group:NAME, who have the
	// owner's access, at most 256.
	// +listType=atomic
	SharedWith []string `json:"sharedWith,omitempty"`

	// AllowFrom lists the addresses and CIDRs that clients may come from, at most
	// 256. Empty means anywhere.
	// +listType=atomic
	AllowFrom []string `json:"allowFrom,omitempty"`

	// AppProtocol is h2c for an HTTP service that speaks HTTP/2 without TLS, as
	// gRPC servers do. Absent means HTTP/1.1.
	AppProtocol string `json:"appProtocol,omitempty"`

	// RewriteHost makes requests to an HTTP service look as if they were sent to
	// localhost, for apps that accept no other host.
	RewriteHost bool `json:"rewriteHost,omitempty"`
}

// Protocol is how a service is routed.
type Protocol string

// The protocols, as they are stored.
const (
	ProtocolTCP  Protocol = "TCP"
	ProtocolHTTP Protocol = "HTTP"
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
	// Name is a DNS label, unique in this RDEAgent.
	Name string `json:"name"`
	// Size is the capacity to claim, such as 20Gi.
	Size resource.Quantity `json:"size"`
	// MountPath is the absolute path of the volume in the container.
	MountPath string `json:"mountPath"`
	// StorageClass is the claim's class. The default is the cluster's.
	StorageClass string `json:"storageClass,omitempty"`
	// ReclaimPolicy is Retain, the default, or Delete to delete the claim and its
	// data together with the RDEAgent.
	ReclaimPolicy ReclaimPolicy `json:"reclaimPolicy,omitempty"`
}

// ReclaimPolicy is what becomes of a volume when its RDEAgent is deleted.
type ReclaimPolicy string

// The policies.
const (
	ReclaimRetain ReclaimPolicy = "Retain"
	ReclaimDelete ReclaimPolicy = "Delete"
)
