package translate

import (
	"net/netip"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpoint "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/wellknown"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/xds"
)

// addEDSCluster names a cluster, and makes it take its endpoints from ADS.
func (r Resources) addEDSCluster(name string, c *cluster.Cluster) {
	c.Name = name
	c.ClusterDiscoveryType = &cluster.Cluster_Type{Type: cluster.Cluster_EDS}
	c.EdsClusterConfig = &cluster.Cluster_EdsClusterConfig{EdsConfig: ads()}
	r[xds.Key{Type: resource.ClusterType, Name: name}] = c
}

func lbEndpoint(at netip.AddrPort) *endpoint.LbEndpoint {
	return &endpoint.LbEndpoint{HostIdentifier: &endpoint.LbEndpoint_Endpoint{Endpoint: &endpoint.Endpoint{
		Address: address(core.SocketAddress_TCP, at.Addr().String(), at.Port()),
	}}}
}

func (r Resources) addVirtualHost(name string, domains []string, routes ...*route.Route) {
	name = proxyconfig.WarrenRoutes + "/" + name
	r[xds.Key{Type: resource.VirtualHostType, Name: name}] = &route.VirtualHost{Name: name, Domains: domains, Routes: routes}
}

func (r Resources) addSecret(secret *tlsv3.Secret) {
	r[xds.Key{Type: resource.SecretType, Name: secret.GetName()}] = secret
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
	return xds.Metadata(&gatewaypb.Target{Kind: &gatewaypb.Target_Agents{Agents: true}})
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

func tlsSocket(certificates []string) *core.TransportSocket {
	return transportSocket(wellknown.TransportSocketTLS, tlsContext(certificates, "h2", "http/1.1"))
}

func tlsContext(certificates []string, alpn ...string) *tlsv3.DownstreamTlsContext {
	common := &tlsv3.CommonTlsContext{AlpnProtocols: alpn}
	for _, name := range certificates {
		common.TlsCertificateSdsSecretConfigs = append(common.TlsCertificateSdsSecretConfigs, &tlsv3.SdsSecretConfig{Name: name, SdsConfig: ads()})
	}
	return &tlsv3.DownstreamTlsContext{CommonTlsContext: common}
}

func transportSocket(name string, config proto.Message) *core.TransportSocket {
	return &core.TransportSocket{Name: name, ConfigType: &core.TransportSocket_TypedConfig{TypedConfig: xds.Pack(config)}}
}

func filter(name string, config proto.Message) []*listener.Filter {
	return []*listener.Filter{{Name: name, ConfigType: &listener.Filter_TypedConfig{TypedConfig: xds.Pack(config)}}}
}

func (r Resources) addListener(l *listener.Listener) {
	r[xds.Key{Type: resource.ListenerType, Name: l.GetName()}] = l
}
