package rig

import (
	"encoding/json"
	"strings"
	"time"
)

// RDEAgent is the resource as users see it. It repeats the product's types on
// purpose: renaming a field there must break these tests.
type RDEAgent struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Spec       Spec     `json:"spec"`
	Status     Status   `json:"status,omitzero"`
}

// Metadata names an RDEAgent.
type Metadata struct {
	Name       string `json:"name"`
	Namespace  string `json:"namespace,omitempty"`
	Generation int64  `json:"generation,omitempty"`
}

// Spec is what a user asks for.
type Spec struct {
	Owner string `json:"owner"`
	// TTL is a string or a number of seconds.
	TTL        any       `json:"ttl,omitempty"`
	QuietBelow string    `json:"quietBelow,omitempty"`
	BusyAbove  string    `json:"busyAbove,omitempty"`
	SleepMode  string    `json:"sleepMode,omitempty"`
	StopAfter  string    `json:"stopAfter,omitempty"`
	Suspended  *bool     `json:"suspended,omitempty"`
	AutoPorts  int       `json:"autoPorts,omitempty"`
	Services   []Service `json:"services"`
}

// Service is one port of a workload.
type Service struct {
	Name         string   `json:"name"`
	Port         int      `json:"port"`
	Protocol     string   `json:"protocol"`
	ExternalPort int      `json:"externalPort,omitempty"`
	Access       string   `json:"access,omitempty"`
	SharedWith   []string `json:"sharedWith,omitempty"`
	AllowFrom    []string `json:"allowFrom,omitempty"`
	AppProtocol  string   `json:"appProtocol,omitempty"`
	RewriteHost  bool     `json:"rewriteHost,omitempty"`
}

// Status is what the control plane reports.
type Status struct {
	Phase              string          `json:"phase"`
	ObservedGeneration int64           `json:"observedGeneration"`
	Services           []ServiceStatus `json:"services"`
	Ports              []PortStatus    `json:"ports"`
	Conditions         []Condition     `json:"conditions"`
	Agent              AgentStatus     `json:"agent"`
	SleepsAt           time.Time       `json:"sleepsAt,omitzero"`
}

// ServiceStatus says where users reach a service.
type ServiceStatus struct {
	Name     string `json:"name"`
	ID       string `json:"id"`
	Port     int    `json:"port"`
	URL      string `json:"url"`
	HTTPSURL string `json:"httpsUrl"`
	State    string `json:"state"`
}

// PortStatus is a port that the agent has found.
type PortStatus struct {
	Port     int    `json:"port"`
	Label    string `json:"label"`
	URL      string `json:"url"`
	HTTPSURL string `json:"httpsUrl"`
}

// AgentStatus describes the agent that serves a workload.
type AgentStatus struct {
	Transport string `json:"transport"`
	Address   string `json:"address"`
}

// Condition is a standard Kubernetes condition.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Manifest returns the JSON for one RDEAgent. The name may be NAMESPACE/NAME.
func Manifest(name, owner string, services ...Service) string {
	metadata := Metadata{Name: name}
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		metadata = Metadata{Name: name, Namespace: namespace}
	}
	data, _ := json.Marshal(RDEAgent{ // These types always marshal.
		APIVersion: "frp.byai.io/v1beta1", Kind: "RDEAgent", Metadata: metadata,
		Spec: Spec{Owner: owner, Services: services},
	})
	return string(data)
}

// Observed reports whether the status is that of the present spec.
func (a RDEAgent) Observed() bool {
	return a.Status.Phase != "" && a.Status.ObservedGeneration == a.Metadata.Generation
}

// Service returns a service's status, which is zero if there is none.
func (a RDEAgent) Service(name string) ServiceStatus {
	for _, s := range a.Status.Services {
		if s.Name == name {
			return s
		}
	}
	return ServiceStatus{}
}

// Condition returns the condition of a type, which is zero if there is none.
func (a RDEAgent) Condition(conditionType string) Condition {
	for _, c := range a.Status.Conditions {
		if c.Type == conditionType {
			return c
		}
	}
	return Condition{}
}
