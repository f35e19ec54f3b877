// Package translate turns the routing model into Envoy v3 resources, for gateways
// and for stock Envoy. Its functions are pure.
package translate

import (
	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpoint "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/protobuf/proto"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/xds"
)

// internalSecret holds the certificate for the gateways' names inside a cluster.
const internalSecret = "https-internal"

// Resources is the result of a translation.
type Resources map[xds.Key]proto.Message

// Site returns a gateway's resources that belong to no workload.
func Site(site *routing.Site) Resources {
	r := Resources{}
	if site.HTTPPort != 0 {
		plain := httpListener("http", site.HTTPPort, nil)
		if site.HTTPOnLoopback {
			plain.Address = address(core.SocketAddress_TCP, "127.0.0.1", site.HTTPPort)
		}
		r.addListener(plain)
	}
	if site.HTTPSPort != 0 {
		certificates := []string{proxyconfig.HTTPSSecret}
		r.addSecret(certificateSecret(proxyconfig.HTTPSSecret, site.Certificate, site.Key))
		if site.InternalCertificate != nil {
			certificates = append(certificates, internalSecret)
			r.addSecret(certificateSecret(internalSecret, site.InternalCertificate, site.InternalKey))
		}
		if site.HostCertificates {
			certificates = append(certificates, xds.AllHostSecrets)
		}
		r.addListener(httpListener("https", site.HTTPSPort, tlsSocket(certificates)))
		r.addListener(quicListener(site.HTTPSPort, certificates))
		r.addSecret(genericSecret(proxyconfig.QUICResetSecret, site.QUICResetKey))
	}
	r.addSecret(genericSecret(proxyconfig.UserTokensSecret, xds.Pack(site.UserTokens).GetValue()))
	r.addCluster(proxyconfig.GatewaysCluster, nil, site.Gateways, false)

	// Each virtual host is a resource of its own, so that a change sends only it.
	r[xds.Key{Type: resource.RouteType, Name: proxyconfig.WarrenRoutes}] = &route.RouteConfiguration{
		Name:                     proxyconfig.WarrenRoutes,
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

// Workload returns a workload's resources. Sessions appear only in the
// endpoints, so an agent that reconnects changes nothing else.
func Workload(w *routing.Workload) Resources {
	r := Resources{}
	r.addCluster(w.ID, xds.Metadata(w.Policy), w.Endpoints, true)
	for _, service := range w.Routes {
		target := xds.Metadata(&gatewaypb.Target{Kind: &gatewaypb.Target_Service{Service: service.Service}})
		if service.UDP {
			r.addListener(udpListener(service.Port, w.ID, target))
		} else if service.Port != 0 {
			r.addListener(tcpListener(service.Port, w.ID, target))
		}
		if len(service.Hosts) > 0 {
			r.addVirtualHost(service.Service+"."+w.ID, service.Hosts, forward(anyPath(), w.ID, target))
		}
	}
	return r
}

// Certificates returns a secret named prefix+host for each host, and the keys
// of those that are gone.
func Certificates(prefix string, byHost map[string]*routing.Certificate) (r Resources, gone []xds.Key) {
	r = Resources{}
	for host, certificate := range byHost {
		if certificate == nil {
			gone = append(gone, xds.Key{Type: resource.SecretType, Name: prefix + host})
		} else {
			r.addSecret(certificateSecret(prefix+host, certificate.Chain, certificate.Key))
		}
	}
	return r, gone
}

// addCluster adds a cluster and its endpoints. If they are ordered, each gets a
// priority of its own.
func (r Resources) addCluster(name string, meta *core.Metadata, endpoints []routing.Endpoint, ordered bool) {
	r.addEDSCluster(name, &cluster.Cluster{Metadata: meta})

	const maxPriority = 128 // Envoy accepts no higher priority.
	assignment := &endpoint.ClusterLoadAssignment{ClusterName: name}
	for i, e := range endpoints {
		if i == 0 || ordered && i <= maxPriority {
			assignment.Endpoints = append(assignment.Endpoints, &endpoint.LocalityLbEndpoints{Priority: uint32(i)})
		}
		group := assignment.Endpoints[len(assignment.Endpoints)-1]
		lb := lbEndpoint(e.Address)
		lb.Metadata = xds.Metadata(&gatewaypb.Peer{GatewayId: e.GatewayID, SessionId: e.SessionID, Starting: e.Starting.List()})
		group.LbEndpoints = append(group.LbEndpoints, lb)
	}
	r[xds.Key{Type: resource.EndpointType, Name: name}] = assignment
}
