package client

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"

	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/xds"
)

// handle stores a response. An invalid resource keeps its last good version. A
// state-of-the-world response is accepted or rejected whole. The valid part of a
// delta response is kept, because the server will not send it again.
func (c *Client) handle(sub *subscription, resp *discovery.DeltaDiscoveryResponse) {
	valid, problems := c.decodeAll(resp)
	sub.rejection = errors.Join(problems[:min(len(problems), maxReasons)]...)
	if sub.rejection != nil {
		c.config.Logger.Error("rejected a configuration and kept the last good one", "type", xds.TypeName(resp.TypeUrl), "reason", sub.rejection)
		sub.rejectedVersion = resp.SystemVersionInfo
		if c.config.StateOfTheWorld {
			return
		}
	}
	sub.version = resp.SystemVersionInfo
	if sub.rejection == nil || c.applied {
		sub.markReceived(resp)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	stored, removed := c.resources[resp.TypeUrl], resp.RemovedResources
	if c.config.StateOfTheWorld && sub.names["*"] > 0 {
		removed = slices.DeleteFunc(slices.Collect(maps.Keys(stored)), func(name string) bool { return valid[name].Resource != nil })
	}
	// Old references are released last, because another resource may take them over.
	var released []xds.Key
	for name, r := range valid {
		k, old := xds.Key{Type: resp.TypeUrl, Name: name}, stored[name]
		if !c.wants(k) {
			continue
		}
		stored[name] = r.Resource
		if old != nil && bytes.Equal(old.GetResource().GetValue(), r.GetResource().GetValue()) {
			continue
		}
		r.put(&c.pending)
		c.addRefs(r.refs, 1)
		released = append(released, c.refs[k]...)
		setOrDelete(c.refs, k, r.refs)
		if c.config.Foreign {
			setOrDelete(c.routed, k, r.clusters())
		}
	}
	for _, name := range removed {
		c.drop(xds.Key{Type: resp.TypeUrl, Name: name})
	}
	c.addRefs(released, -1)
}

func setOrDelete[T any](m map[xds.Key][]T, k xds.Key, list []T) {
	m[k] = list
	if len(list) == 0 {
		delete(m, k)
	}
}

// markReceived stops waiting for the names in a response, and for all wildcards.
func (sub *subscription) markReceived(resp *discovery.DeltaDiscoveryResponse) {
	for _, r := range resp.Resources {
		delete(sub.awaited, r.GetName())
	}
	for _, name := range resp.RemovedResources {
		delete(sub.awaited, name)
	}
	maps.DeleteFunc(sub.awaited, func(name string, _ bool) bool {
		_, isGlob := xds.Glob(name)
		return isGlob
	})
	if len(sub.awaited) == 0 {
		sub.awaited = map[string]bool{} // A cleared map that was once large is slow to iterate.
	}
}

type validResource struct {
	*discovery.Resource
	decoded
}

// clusters returns the clusters that a resource's routes or port lead to.
func (d decoded) clusters() (names []string) {
	var c proxyconfig.Change
	d.put(&c)
	hosts := slices.Collect(maps.Values(c.VirtualHosts))
	for _, routes := range c.Routes {
		if routes != nil {
			hosts = append(hosts, routes.Hosts...)
		}
	}
	for _, host := range hosts {
		for _, p := range host.Paths {
			names = append(names, p.Target.Cluster)
		}
	}
	for _, l := range c.Listeners {
		names = append(names, l.Target.Cluster)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

func (c *Client) decodeAll(resp *discovery.DeltaDiscoveryResponse) (valid map[string]validResource, problems []error) {
	valid = make(map[string]validResource, len(resp.Resources))
	for _, r := range resp.Resources {
		if r.GetResource() == nil {
			continue // This is a heartbeat, or says that the resource does not exist.
		}
		out, err := c.decoder.decode(resp.TypeUrl, r.GetResource())
		if _, duplicate := valid[out.name]; duplicate {
			err = errors.New("it is there twice")
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", out.name, err))
			continue
		}
		r.Name, r.Resource.TypeUrl = out.name, resp.TypeUrl // One copy of each string is enough.
		valid[out.name] = validResource{r, out}
	}
	return valid, problems
}

func (c *Client) wants(k xds.Key) bool {
	names := c.types[k.Type].names
	prefix, _ := path.Split(k.Name)
	return names[k.Name] > 0 || names["*"] > 0 || names[prefix+"*"] > 0
}

// drop removes a resource, and any resources that nothing else refers to. The caller holds mu.
func (c *Client) drop(k xds.Key) {
	if c.resources[k.Type][k.Name] == nil {
		return
	}
	refs := c.refs[k]
	delete(c.resources[k.Type], k.Name)
	delete(c.refs, k)
	delete(c.routed, k)
	remove(&c.pending, k)
	c.addRefs(refs, -1)
}

// addRefs changes reference counts. It subscribes to a name at its first reference,
// and unsubscribes and drops the resource after its last.
func (c *Client) addRefs(keys []xds.Key, change int) {
	for _, k := range keys {
		sub := c.types[k.Type]
		before := sub.names[k.Name]
		sub.names[k.Name] += change
		if before > 0 && before+change > 0 {
			continue
		}
		if sub.changes == nil {
			sub.changes = map[string]bool{}
		}
		sub.changes[k.Name] = change > 0
		if change > 0 {
			sub.awaited[k.Name] = true
			continue
		}
		delete(sub.names, k.Name)
		delete(sub.awaited, k.Name)
		c.drop(k)
		if _, isGlob := xds.Glob(k.Name); isGlob {
			for name := range c.resources[k.Type] {
				if match := (xds.Key{Type: k.Type, Name: name}); !c.wants(match) {
					c.drop(match)
				}
			}
		}
	}
}

// flush applies what is pending, unless a resource that it refers to may still arrive.
func (c *Client) flush() bool {
	for _, sub := range c.types {
		if len(sub.awaited) > 0 {
			return false
		}
	}
	// A foreign server may send a route and its cluster in either order.
	dangling := c.findDangling()
	for name := range dangling {
		if c.applied && !c.dangling[name] {
			return false
		}
	}
	c.config.Apply(c.pending)
	c.pending, c.applied, c.dangling = proxyconfig.Change{}, true, dangling
	return true
}

func (c *Client) findDangling() map[string]bool {
	dangling := map[string]bool{}
	for _, names := range c.routed {
		for _, name := range names {
			if c.resources[resource.ClusterType][name] == nil {
				dangling[name] = true
			}
		}
	}
	return dangling
}

// applyPartial stops waiting for missing resources. It does nothing while the first
// configuration is rejected, because the gateway must not become ready.
func (c *Client) applyPartial() {
	for _, sub := range c.types {
		if !c.applied && sub.rejection != nil {
			return
		}
	}
	for typeURL, sub := range c.types {
		if len(sub.awaited) > 0 {
			c.config.Logger.Warn("going on without resources that the xDS server has not sent", "type", xds.TypeName(typeURL), "count", len(sub.awaited))
			clear(sub.awaited)
		}
	}
	c.dangling = c.findDangling()
	c.flush()
}
