// Package xds has what both ends of an xDS stream share: the keys, sets and
// metadata of Envoy v3 resources. Package translate makes the resources from the
// routing model, package server serves them over ADS, and package client decodes
// them in a gateway.
package xds

import (
	"fmt"
	"maps"
	"path"
	"strings"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/warren-rde/warren/internal/proxyconfig"
)

// Types lists the resource types, each before those that refer to it.
var Types = []string{
	resource.SecretType, resource.ClusterType, resource.EndpointType,
	resource.ListenerType, resource.RouteType, resource.VirtualHostType,
}

// A gateway that carries UDP services lists FeatureUDP in its node's client_features. No other is sent
// their listeners, whose names start with UDPListeners, because it would reject them and never become ready.
const (
	FeatureUDP   = "warren.udp"
	UDPListeners = "udp-"
)

// TypeName returns the short name in a type URL, such as "Listener".
func TypeName(typeURL string) string { return path.Ext(typeURL)[1:] }

// A Key identifies a resource by its type URL and name.
type Key struct{ Type, Name string }

// A Set holds marshalled resources by type URL and name.
type Set map[string]map[string]*discovery.Resource

// NewSet returns a Set with an empty map for each of Types.
func NewSet() Set {
	s := Set{}
	for _, typeURL := range Types {
		s[typeURL] = map[string]*discovery.Resource{}
	}
	return s
}

// Clone returns a copy that shares the resources, which are never modified.
func (s Set) Clone() Set {
	clone := Set{}
	for typeURL, byName := range s {
		clone[typeURL] = maps.Clone(byName)
	}
	return clone
}

// AllHostSecrets matches the certificates of all single hosts. Listeners refer to
// it, so that adding or removing a certificate changes no listener.
const AllHostSecrets = proxyconfig.HostSecrets + "*"

// Glob reports whether name is a wildcard such as "*" or "hosts/*", and returns its prefix.
func Glob(name string) (prefix string, ok bool) {
	return strings.TrimSuffix(name, "*"), name == "*" || strings.HasSuffix(name, "/*")
}

// Truncate returns at most size bytes of text, as the valid UTF-8 that protobuf requires.
func Truncate(text string, size int) string {
	return strings.ToValidUTF8(text[:min(len(text), size)], "")
}

// metadataKey is the key of Warren's messages in typed filter metadata.
const metadataKey = "warren"

// Metadata wraps one of Warren's messages, which carry what Envoy has no field for.
func Metadata(m proto.Message) *core.Metadata {
	return &core.Metadata{TypedFilterMetadata: map[string]*anypb.Any{metadataKey: Pack(m)}}
}

// Pack marshals m deterministically, so that all replicas give a resource the same version.
func Pack(m proto.Message) *anypb.Any {
	packed := new(anypb.Any)
	if err := anypb.MarshalFrom(packed, m, proto.MarshalOptions{Deterministic: true}); err != nil {
		// Only a string that is not UTF-8 can do this, and ours come from JSON.
		panic(fmt.Sprintf("marshal %T: %v", m, err))
	}
	return packed
}

// message is a pointer to the protobuf message M.
type message[M any] interface {
	*M
	proto.Message
}

// FromMetadata returns Warren's message in meta, or nil if there is none.
func FromMetadata[M any, P message[M]](meta *core.Metadata) (P, error) {
	packed := meta.GetTypedFilterMetadata()[metadataKey]
	if packed == nil {
		return nil, nil
	}
	m := P(new(M))
	if err := packed.UnmarshalTo(m); err != nil {
		return nil, err
	}
	return m, nil
}
