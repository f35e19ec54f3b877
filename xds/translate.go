// Package xds carries Warren's configuration as Envoy v3 resources: it
// translates the routing model, serves the result over ADS, and on the gateway's
// side reads it back. docs/xds.md describes the resources.
package xds

import (
	"fmt"
	"net/netip"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpoint "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/routing"
)

const (
	routesName      = proxyconfig.WarrenRoutes
	certificateName = proxyconfig.HTTPSSecret
	internalName    = "https-internal"
	// hostsName stands for all the certificates of single hosts, so that one which
	// comes or goes changes no listener.
	hostsName = proxyconfig.HostSecrets + "*"
	// metadataKey is where Warren's messages are in typed filter metadata.
	metadataKey = "warren"
)

// A key identifies a resource.
type key struct{ typeURL, name string }

type resources map[key]proto.Message

// translateSite returns the resources that belong to no workload.
func translateSite(site *routing.Site) resources {
	r := resources{}
	if site.HTTPPort != 0 {
		plain := httpListener("http", site.HTTPPort, nil)
		if site.HTTPOnLoopback {
			plain.Address = address(core.SocketAddress_TCP, "127.0.0.1", site.HTTPPort)
		}
		r.addListener(plain)
	}
	if site.HTTPSPort != 0 {
		certificates := []string{certificateName}
		r.addSecret(certificateSecret(certificateName, site.Certificate, site.Key))
		if site.InternalCertificate != nil {
			certificates = append(certificates, internalName)
			r.addSecret(certificateSecret(internalName, site.InternalCertificate, site.InternalKey))
		}
		if site.HostCertificates {
			certificates = append(certificates, hostsName)
		}
		r.addListener(httpListener("https", site.HTTPSPort, tlsSocket(certificates)))
		r.addListener(quicListener(site.HTTPSPort, certificates))
		r.addSecret(genericSecret(proxyconfig.QUICResetSecret, site.QUICResetKey))
	}
	r.addSecret(genericSecret(proxyconfig.UserTokensSecret, pack(site.UserTokens).GetValue()))
	r.addCluster(proxyconfig.GatewaysCluster, nil, site.Gateways, false)

	// Each virtual host is a resource of its own, so that a change sends only it.
	r[key{resource.RouteType, routesName}] = &route.RouteConfiguration{
		Name:                     routesName,
		Vhds:                     &route.Vhds{ConfigSource: ads()},
		IgnorePortInHostMatching: true,
	}
	r.addVirtualHost("unknown", []string{"*." + site.Domain}, &route.Route{
		Match:  anyPath(),
		Action: &route.Route_DirectResponse{DirectResponse: &route.DirectResponseAction{Status: 404}},
	})
	domains := []string{"*"}
	if site.PublicHost != "" {
		domains = append(domains, site.PublicHost)
	}
	r.addVirtualHost("warren", domains,
		forward(&route.RouteMatch{PathSpecifier: &route.RouteMatch_Path{Path: "/ws"}}, proxyconfig.GatewaysCluster, agentsTarget()),
		forward(anyPath(), proxyconfig.ControlPlaneCluster, nil))
	return r
}

// translateWorkload returns a workload's resources. Sessions appear only in the
// endpoints, so an agent that reconnects changes nothing else.
func translateWorkload(w *routing.Workload) resources {
	r := resources{}
	r.addCluster(w.ID, metadata(w.Policy), w.Endpoints, true)
	for _, way := range w.Routes {
		target := metadata(&gatewaypb.Target{Kind: &gatewaypb.Target_Service{Service: way.Service}})
		if way.Port != 0 {
			r.addListener(tcpListener(way.Port, w.ID, target))
		}
		if len(way.Hosts) > 0 {
			r.addVirtualHost(way.Service+"."+w.ID, way.Hosts, forward(anyPath(), w.ID, target))
		}
	}
	return r
}

// translateCertificates returns a secret in a folder for each host, and the keys
// of those that are gone.
func translateCertificates(folder string, byHost map[string]*routing.Certificate) (r resources, gone []key) {
	r = resources{}
	for host, certificate := range byHost {
		if certificate == nil {
			gone = append(gone, key{resource.SecretType, folder + host})
		} else {
			r.addSecret(certificateSecret(folder+host, certificate.Chain, certificate.Key))
		}
	}
	return r, gone
}

// addCluster adds a cluster and its endpoints. If they are ordered, each gets a
// priority of its own.
func (r resources) addCluster(name string, meta *core.Metadata, endpoints []routing.Endpoint, ordered bool) {
	r[key{resource.ClusterType, name}] = &cluster.Cluster{
		Name:                 name,
		ClusterDiscoveryType: &cluster.Cluster_Type{Type: cluster.Cluster_EDS},
		EdsClusterConfig:     &cluster.Cluster_EdsClusterConfig{EdsConfig: ads()},
		Metadata:             meta,
	}

	const maxPriority = 128 // Envoy's.
	assignment := &endpoint.ClusterLoadAssignment{ClusterName: name}
	for i, e := range endpoints {
		if i == 0 || ordered && i <= maxPriority {
			assignment.Endpoints = append(assignment.Endpoints, &endpoint.LocalityLbEndpoints{Priority: uint32(i)})
		}
		group := assignment.Endpoints[len(assignment.Endpoints)-1]
		lb := lbEndpoint(e.Address)
		lb.Metadata = metadata(&gatewaypb.Peer{GatewayId: e.GatewayID, SessionId: e.SessionID, Starting: e.Starting.List()})
		group.LbEndpoints = append(group.LbEndpoints, lb)
	}
	r[key{resource.EndpointType, name}] = assignment
}

func lbEndpoint(at netip.AddrPort) *endpoint.LbEndpoint {
	return &endpoint.LbEndpoint{HostIdentifier: &endpoint.LbEndpoint_Endpoint{Endpoint: &endpoint.Endpoint{
		Address: address(core.SocketAddress_TCP, at.Addr().String(), at.Port()),
	}}}
}

func (r resources) addVirtualHost(name string, domains []string, routes ...*route.Route) {
	name = routesName + "/" + name
	r[key{resource.VirtualHostType, name}] = &route.VirtualHost{Name: name, Domains: domains, Routes: routes}
}

func (r resources) addSecret(secret *tlsv3.Secret) {
	r[key{resource.SecretType, secret.GetName()}] = secret
}

func forward(match *route.RouteMatch, to string, target *core.Metadata) *route.Route {
	return &route.Route{
		Match:    match,
		Metadata: target,
		Action: &route.Route_Route{Route: &route.RouteAction{
			ClusterSpecifier: &route.RouteAction_Cluster{Cluster: to},
			Timeout:          durationpb.New(0), // A response may take hours.
		}},
	}
}

func anyPath() *route.RouteMatch {
	return &route.RouteMatch{PathSpecifier: &route.RouteMatch_Prefix{Prefix: "/"}}
}

func agentsTarget() *core.Metadata {
	return metadata(&gatewaypb.Target{Kind: &gatewaypb.Target_Agents{Agents: true}})
}

func certificateSecret(name string, chain, key []byte) *tlsv3.Secret {
	return &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_TlsCertificate{
		TlsCertificate: &tlsv3.TlsCertificate{CertificateChain: inline(chain), PrivateKey: inline(key)},
	}}
}

func genericSecret(name string, value []byte) *tlsv3.Secret {
	return &tlsv3.Secret{Name: name, Type: &tlsv3.Secret_GenericSecret{GenericSecret: &tlsv3.GenericSecret{Secret: inline(value)}}}
}

func inline(b []byte) *core.DataSource {
	return &core.DataSource{Specifier: &core.DataSource_InlineBytes{InlineBytes: b}}
}

func address(protocol core.SocketAddress_Protocol, ip string, port uint16) *core.Address {
	return &core.Address{Address: &core.Address_SocketAddress{SocketAddress: &core.SocketAddress{
		Protocol:      protocol,
		Address:       ip,
		PortSpecifier: &core.SocketAddress_PortValue{PortValue: uint32(port)},
	}}}
}

func ads() *core.ConfigSource {
	return &core.ConfigSource{
		ResourceApiVersion:    core.ApiVersion_V3,
		ConfigSourceSpecifier: &core.ConfigSource_Ads{Ads: &core.AggregatedConfigSource{}},
	}
}

func metadata(m proto.Message) *core.Metadata {
	return &core.Metadata{TypedFilterMetadata: map[string]*anypb.Any{metadataKey: pack(m)}}
}

// pack is deterministic, so that all replicas give a resource the same version.
func pack(m proto.Message) *anypb.Any {
	packed := new(anypb.Any)
	if err := anypb.MarshalFrom(packed, m, proto.MarshalOptions{Deterministic: true}); err != nil {
		// Only a string that is not UTF-8 can do this, and ours come from JSON.
		panic(fmt.Sprintf("marshal %T: %v", m, err))
	}
	return packed
}
