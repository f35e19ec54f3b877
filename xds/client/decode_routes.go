package client

import (
	"fmt"
	"net/http"
	"strings"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/xds"
)

func (d decoder) routes(r *route.RouteConfiguration) (decoded, error) {
	name := r.GetName()
	routes, err := d.hosts(name, r)
	out := decoded{name: name, put: func(change *proxyconfig.Change) { set(&change.Routes, name, routes) }}
	if r.GetVhds() != nil {
		out.refs = []xds.Key{{Type: resource.VirtualHostType, Name: name + "/*"}}
		if !d.delta {
			err = badField("vhds", "it takes the delta protocol")
		}
	}
	return out, err
}

// hosts returns the virtual hosts that are inside a route configuration.
func (d decoder) hosts(name string, r *route.RouteConfiguration) (*proxyconfig.Routes, error) {
	out, taken := new(proxyconfig.Routes), map[string]bool{}
	for i, v := range r.GetVirtualHosts() {
		host, err := d.host(name, v)
		if err != nil {
			return nil, within(err, "virtual_hosts[%d]", i)
		}
		for _, domain := range host.Domains {
			if taken[domain] {
				return nil, badField(fmt.Sprintf("virtual_hosts[%d].domains", i), "%s is there twice", domain)
			}
			taken[domain] = true
		}
		out.Hosts = append(out.Hosts, host)
	}
	return out, nil
}

// vhdsHost decodes a virtual host from VHDS, whose name is "ROUTES/NAME".
func (d decoder) vhdsHost(v *route.VirtualHost) (decoded, error) {
	name := v.GetName()
	routes, _, _ := strings.Cut(name, "/")
	host, err := d.host(routes, v)
	return decoded{name: name, put: func(change *proxyconfig.Change) { set(&change.VirtualHosts, name, host) }}, err
}

func (d decoder) host(routes string, v *route.VirtualHost) (*proxyconfig.VirtualHost, error) {
	out := &proxyconfig.VirtualHost{Routes: routes}
	for i, domain := range v.GetDomains() {
		if rest, wild := strings.CutPrefix(domain, "*."); domain != "*" && strings.Contains(rest, "*") || wild && strings.Contains(rest, ":") {
			return nil, badField(fmt.Sprintf("domains[%d]", i), `the only wildcards that are supported are "*" and "*.SUFFIX", without a port`)
		}
		out.Domains = append(out.Domains, strings.ToLower(domain))
	}
	for i, r := range v.GetRoutes() {
		path, err := d.path(r)
		if err != nil {
			return nil, within(err, "routes[%d]", i)
		}
		out.Paths = append(out.Paths, path)
	}
	return out, nil
}

func (d decoder) path(r *route.Route) (path proxyconfig.Path, err error) {
	switch match := r.GetMatch().GetPathSpecifier().(type) {
	case *route.RouteMatch_Prefix:
		path.Match, path.Prefix = match.Prefix, true
	case *route.RouteMatch_Path:
		path.Match = match.Path
	default:
		return path, badField("match", "want prefix or path")
	}
	to := r.GetRoute().GetCluster()
	switch {
	case strings.Contains(path.Match, "?"):
		return path, badField("match", "matching the query is not supported")
	case r.GetDirectResponse() != nil && r.GetDirectResponse().GetStatus() != http.StatusNotFound:
		return path, badField("direct_response.status", "only 404 is supported")
	case r.GetDirectResponse() == nil && to == "":
		return path, badField("route.cluster", "it is empty")
	}
	path.Target, err = d.target(to, r.GetMetadata())
	path.Target.Timeout = r.GetRoute().GetTimeout().AsDuration()
	return path, err
}

func (d decoder) target(cluster string, meta *core.Metadata) (proxyconfig.Target, error) {
	if d.foreign {
		return proxyconfig.Target{Cluster: cluster}, nil
	}
	target, err := xds.FromMetadata[gatewaypb.Target](meta)
	return proxyconfig.Target{Cluster: cluster, Service: target.GetService(), Agents: target.GetAgents()}, within(err, "metadata")
}
