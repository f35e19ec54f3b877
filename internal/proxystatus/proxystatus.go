// Package proxystatus describes the sync state of an xDS client.
package proxystatus

import (
	"cmp"
	"time"
)

// A Proxy is a gateway or an Envoy that follows the configuration. This is also its
// form in etcd and in the API.
type Proxy struct {
	Name string `json:"name"`
	// Kind is "gateway" or "envoy", and Protocol "delta" or "sotw".
	Kind     string `json:"kind"`
	Protocol string `json:"protocol"`
	Version  string `json:"version,omitempty"`
	Address  string `json:"address"`
	// ControlPlane is the replica that serves it.
	ControlPlane string    `json:"controlPlane"`
	Connected    time.Time `json:"connected"`
	// InSync is false while it is over a second behind, or has rejected the current version of a resource.
	InSync bool `json:"inSync"`
	// Rejection is the latest one since the proxy connected, if any.
	Rejection Rejection `json:"lastRejection,omitzero"`
}

// A Rejection is a NACK.
type Rejection struct {
	Time   time.Time `json:"time"`
	Type   string    `json:"type"`
	Reason string    `json:"reason"`
}

// Compare orders proxies by name and address.
func (p Proxy) Compare(other Proxy) int {
	return cmp.Or(cmp.Compare(p.Name, other.Name), cmp.Compare(p.Address, other.Address))
}
