package xds

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
)

// order lists the types so that what is referred to comes first.
var order = []string{
	resource.SecretType, resource.ClusterType, resource.EndpointType,
	resource.ListenerType, resource.RouteType, resource.VirtualHostType,
}

// A catalog is all that one kind of proxy is served, ready to send, by type and name.
type catalog map[string]map[string]*discovery.Resource

func (c catalog) clone() catalog {
	clone := catalog{}
	for typeURL, byName := range c {
		clone[typeURL] = maps.Clone(byName)
	}
	return clone
}

// An edit is a change to a catalog. A nil value removes a resource.
type edit map[key]*discovery.Resource

// seal marshals resources, once for all streams. A version depends only on the
// content, so a proxy that moves to another replica is sent nothing again.
func (e edit) seal(r resources) (keys []key) {
	for k, message := range r {
		packed := pack(message)
		sum := sha256.Sum256(packed.GetValue())
		packed.TypeUrl = k.typeURL // One copy of the string serves all.
		e[k] = &discovery.Resource{Name: k.name, Version: hex.EncodeToString(sum[:10]), Resource: packed}
		keys = append(keys, k)
	}
	return keys
}

// remove leaves alone what the edit already has, which may have changed hands.
func (e edit) remove(keys []key) {
	for _, k := range keys {
		if _, taken := e[k]; !taken {
			e[k] = nil
		}
	}
}

// apply returns the keys that have really changed.
func (c catalog) apply(e edit) (changed []key) {
	for k, r := range e {
		if c[k.typeURL][k.name].GetVersion() == r.GetVersion() {
			continue
		}
		changed = append(changed, k)
		switch {
		case r == nil:
			delete(c[k.typeURL], k.name)
		case c[k.typeURL] == nil:
			c[k.typeURL] = map[string]*discovery.Resource{k.name: r}
		default:
			c[k.typeURL][k.name] = r
		}
	}
	return changed
}
