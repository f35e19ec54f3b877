package xds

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
)

// This file keeps a Client's resources, and knows when they are whole enough to apply.

// handle takes in a response. A bad resource keeps its last good version. A whole
// state is taken entirely or not at all, but of a delta the good part is, as the
// server will not send that again.
func (c *Client) handle(sub *subscription, resp received) {
	good, problems := c.decodeAll(resp)
	if sub.rejection = errors.Join(problems[:min(len(problems), maxReasons)]...); sub.rejection != nil {
		c.config.Logger.Error("rejected a configuration and kept the last good one", "type", path.Ext(resp.typeURL)[1:], "reason", sub.rejection)
		if sub.rejectedVersion = resp.version; c.config.StateOfTheWorld {
			return
		}
	}
	sub.version = resp.version
	if sub.rejection == nil || c.applied {
		sub.arrived(resp)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	held, removed := c.held[resp.typeURL], resp.removed
	if c.config.StateOfTheWorld && sub.names["*"] > 0 {
		removed = slices.DeleteFunc(slices.Collect(maps.Keys(held)), func(name string) bool { return good[name].Resource != nil })
	}
	// What passes from one resource to another must not be given up in between.
	var released []key
	for name, r := range good {
		k, old := key{resp.typeURL, name}, held[name]
		if !c.wants(k) {
			continue
		}
		if held[name] = r.Resource; old != nil && bytes.Equal(old.GetResource().GetValue(), r.GetResource().GetValue()) {
			continue
		}
		r.put(&c.pending)
		c.need(r.needs, 1)
		released = append(released, c.needs[k]...)
		store(c.needs, k, r.needs)
		if c.config.Foreign {
			store(c.routed, k, r.clusters())
		}
	}
	for _, name := range removed {
		c.drop(key{resp.typeURL, name})
	}
	c.need(released, -1)
}

func store[T any](m map[key][]T, k key, list []T) {
	if m[k] = list; len(list) == 0 {
		delete(m, k)
	}
}

// arrived notes what a response has answered. Any answers a wildcard.
func (sub *subscription) arrived(resp received) {
	for _, r := range resp.resources {
		delete(sub.awaited, r.GetName())
	}
	for _, name := range resp.removed {
		delete(sub.awaited, name)
	}
	maps.DeleteFunc(sub.awaited, func(name string, _ bool) bool {
		_, isGlob := glob(name)
		return isGlob
	})
	if len(sub.awaited) == 0 {
		sub.awaited = map[string]bool{} // A map that has been large is slow to go through.
	}
}

type goodResource struct {
	*discovery.Resource
	decoded
}

// clusters lists those that a resource's routes or port lead to.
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

func (c *Client) decodeAll(resp received) (good map[string]goodResource, problems []error) {
	good = make(map[string]goodResource, len(resp.resources))
	for _, r := range resp.resources {
		if r.GetResource() == nil {
			continue // It only says that one is still there, or has never been.
		}
		out, err := c.decoder.decode(resp.typeURL, r.GetResource())
		if _, twice := good[out.name]; twice {
			err = errors.New("it is there twice")
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", out.name, err))
			continue
		}
		r.Name, r.Resource.TypeUrl = out.name, resp.typeURL // One copy of each string is enough.
		good[out.name] = goodResource{r, out}
	}
	return good, problems
}

func (c *Client) wants(k key) bool {
	names := c.types[k.typeURL].names
	folder, _ := path.Split(k.name)
	return names[k.name] > 0 || names["*"] > 0 || names[folder+"*"] > 0
}

// drop removes a resource, and with it those that only it needed. The caller holds mu.
func (c *Client) drop(k key) {
	if c.held[k.typeURL][k.name] == nil {
		return
	}
	needs := c.needs[k]
	delete(c.held[k.typeURL], k.name)
	delete(c.needs, k)
	delete(c.routed, k)
	remove(&c.pending, k)
	c.need(needs, -1)
}

func (c *Client) need(keys []key, change int) {
	for _, k := range keys {
		sub := c.types[k.typeURL]
		before := sub.names[k.name]
		if sub.names[k.name] += change; before > 0 && before+change > 0 {
			continue
		}
		if sub.changes == nil {
			sub.changes = map[string]bool{}
		}
		if sub.changes[k.name] = change > 0; change > 0 {
			sub.awaited[k.name] = true
			continue
		}
		delete(sub.names, k.name)
		delete(sub.awaited, k.name)
		c.drop(k)
		if _, isGlob := glob(k.name); isGlob {
			for name := range c.held[k.typeURL] {
				if held := (key{k.typeURL, name}); !c.wants(held) {
					c.drop(held)
				}
			}
		}
	}
}

// flush applies what is pending, unless something that it names may be on its way.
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
			if c.held[resource.ClusterType][name] == nil {
				dangling[name] = true
			}
		}
	}
	return dangling
}

// giveUp applies what there is, unless that would make a gateway ready whose first
// configuration stands rejected.
func (c *Client) giveUp() {
	for _, sub := range c.types {
		if !c.applied && sub.rejection != nil {
			return
		}
	}
	for typeURL, sub := range c.types {
		if len(sub.awaited) > 0 {
			c.config.Logger.Warn("going on without resources that the xDS server has not sent", "type", path.Ext(typeURL)[1:], "count", len(sub.awaited))
			clear(sub.awaited)
		}
	}
	c.dangling = c.findDangling()
	c.flush()
}
