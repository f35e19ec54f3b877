package server

import (
	"crypto/sha256"
	"encoding/hex"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/warren-rde/warren/xds"
	"github.com/warren-rde/warren/xds/translate"
)

// A changeSet is a pending change to an xds.Set. A nil value removes a resource.
type changeSet map[xds.Key]*discovery.Resource

// add marshals resources, once for all streams. A version depends only on the
// content, so a proxy that moves to another replica is sent nothing again.
func (c changeSet) add(r translate.Resources) (keys []xds.Key) {
	for k, message := range r {
		packed := xds.Pack(message)
		sum := sha256.Sum256(packed.GetValue())
		packed.TypeUrl = k.Type // All resources share one copy of this string, to save memory.
		c[k] = &discovery.Resource{Name: k.Name, Version: hex.EncodeToString(sum[:10]), Resource: packed}
		keys = append(keys, k)
	}
	return keys
}

// remove skips keys that are already being added, as they may have moved to another workload.
func (c changeSet) remove(keys []xds.Key) {
	for _, k := range keys {
		if _, taken := c[k]; !taken {
			c[k] = nil
		}
	}
}

// replace adds r, removes the old keys that r lacks, and returns the keys of r.
func (c changeSet) replace(old []xds.Key, r translate.Resources) []xds.Key {
	c.remove(old)
	return c.add(r)
}

// applyTo changes set, and returns the keys whose versions have changed.
func (c changeSet) applyTo(set xds.Set) (changed []xds.Key) {
	for k, r := range c {
		if set[k.Type][k.Name].GetVersion() == r.GetVersion() {
			continue
		}
		changed = append(changed, k)
		if r == nil {
			delete(set[k.Type], k.Name)
		} else {
			set[k.Type][k.Name] = r
		}
	}
	return changed
}
