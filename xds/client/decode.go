package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpoint "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/xds"
)

// A decoder turns Envoy resources into proxyconfig values.
type decoder struct {
	// foreign means that the server is not Warren's, so no name or metadata is special.
	foreign bool
	delta   bool
}

// A decoded resource is ready to be used.
type decoded struct {
	name string
	// refs lists the resources that this one refers to, which the client must subscribe to.
	refs []xds.Key
	put  func(*proxyconfig.Change)
}

// decode returns the resource's name even on failure, so that a rejection can include it.
func (d decoder) decode(typeURL string, packed *anypb.Any) (out decoded, err error) {
	if packed.GetTypeUrl() != typeURL {
		return out, fmt.Errorf("it is of the type %s", packed.GetTypeUrl())
	}
	message, err := packed.UnmarshalNew()
	if err != nil {
		return out, err
	}
	switch m := message.(type) {
	case *listener.Listener:
		out, err = d.listener(m)
	case *route.RouteConfiguration:
		out, err = d.routes(m)
	case *route.VirtualHost:
		out, err = d.vhdsHost(m)
	case *cluster.Cluster:
		out, err = d.cluster(m)
	case *endpoint.ClusterLoadAssignment:
		out, err = d.endpoints(m)
	case *tlsv3.Secret:
		out, err = d.secret(m)
	}
	if out.name == "" {
		err = badField("name", "it is empty")
	}
	// An unsupported field is reported first, as it probably caused any other error.
	return out, cmp.Or(checkSupported(message), err)
}

// remove adds the removal of a resource to a change.
func remove(c *proxyconfig.Change, k xds.Key) {
	switch k.Type {
	case resource.ListenerType:
		set(&c.Listeners, k.Name, nil)
		set(&c.Routes, inlineRoutes(k.Name), nil)
	case resource.RouteType:
		set(&c.Routes, k.Name, nil)
	case resource.VirtualHostType:
		set(&c.VirtualHosts, k.Name, nil)
	case resource.ClusterType:
		set(&c.Clusters, k.Name, nil)
	case resource.EndpointType:
		set(&c.Endpoints, k.Name, nil)
	case resource.SecretType:
		set(&c.Secrets, k.Name, nil)
	}
}

func set[T any](m *map[string]*T, name string, value *T) {
	if *m == nil {
		*m = map[string]*T{}
	}
	(*m)[name] = value
}

func (d decoder) cluster(c *cluster.Cluster) (out decoded, err error) {
	name, config := c.GetName(), &proxyconfig.Cluster{ConnectTimeout: c.GetConnectTimeout().AsDuration()}
	out = decoded{name: name, put: func(change *proxyconfig.Change) { set(&change.Clusters, name, config) }}
	switch c.GetType() {
	case cluster.Cluster_EDS:
		config.Endpoints = cmp.Or(c.GetEdsClusterConfig().GetServiceName(), name)
		out.refs = []xds.Key{{Type: resource.EndpointType, Name: config.Endpoints}}
	case cluster.Cluster_STATIC:
		config.Static, err = d.endpointList(c.GetLoadAssignment())
		if err != nil {
			return out, within(err, "load_assignment")
		}
	default:
		return out, badField("type", "%s is not supported, only STATIC and EDS", c.GetType())
	}
	if !d.foreign {
		config.Workload, err = xds.FromMetadata[gatewaypb.Workload](c.GetMetadata())
	}
	return out, within(err, "metadata")
}

func (d decoder) endpoints(a *endpoint.ClusterLoadAssignment) (decoded, error) {
	name := a.GetClusterName()
	list, err := d.endpointList(a)
	return decoded{name: name, put: func(change *proxyconfig.Change) { set(&change.Endpoints, name, &proxyconfig.Endpoints{List: list}) }}, err
}

// endpointList returns the healthy endpoints in order of priority, or from a foreign
// server only those of the first priority that has any.
func (d decoder) endpointList(a *endpoint.ClusterLoadAssignment) (list []routing.Endpoint, err error) {
	groups := slices.SortedStableFunc(slices.Values(a.GetEndpoints()), func(a, b *endpoint.LocalityLbEndpoints) int {
		return cmp.Compare(a.GetPriority(), b.GetPriority())
	})
	var priority uint32
	for _, group := range groups {
		for i, e := range group.GetLbEndpoints() {
			out, err := d.endpoint(e)
			if err != nil {
				return nil, within(err, "endpoints[%d].lb_endpoints[%d]", slices.Index(a.GetEndpoints(), group), i)
			}
			healthy := e.GetHealthStatus() == core.HealthStatus_UNKNOWN || e.GetHealthStatus() == core.HealthStatus_HEALTHY
			if healthy && (!d.foreign || len(list) == 0 || group.GetPriority() == priority) {
				list, priority = append(list, out), group.GetPriority()
			}
		}
	}
	return list, nil
}

func (d decoder) endpoint(e *endpoint.LbEndpoint) (out routing.Endpoint, err error) {
	address := e.GetEndpoint().GetAddress()
	out.Address, err = decodeAddress(address)
	if err != nil {
		return out, within(err, "endpoint")
	} else if address.GetSocketAddress().GetProtocol() != core.SocketAddress_TCP {
		return out, badField("endpoint.address.socket_address.protocol", "only TCP is supported")
	}
	if d.foreign {
		return out, nil
	}
	peer, err := xds.FromMetadata[gatewaypb.Peer](e.GetMetadata())
	out.GatewayID, out.SessionID, out.Starting = peer.GetGatewayId(), peer.GetSessionId(), routing.NamesOf(peer.GetStarting())
	return out, within(err, "metadata")
}

func decodeAddress(address *core.Address) (netip.AddrPort, error) {
	socket := address.GetSocketAddress()
	ip, err := netip.ParseAddr(socket.GetAddress())
	if err != nil {
		return netip.AddrPort{}, badField("address.socket_address.address", "%q is not an IP address", socket.GetAddress())
	} else if socket.GetPortValue() == 0 || socket.GetPortValue() > 65535 {
		return netip.AddrPort{}, badField("address.socket_address.port_value", "want 1 to 65535")
	}
	return netip.AddrPortFrom(ip, uint16(socket.GetPortValue())), nil
}

func (d decoder) secret(s *tlsv3.Secret) (out decoded, err error) {
	name, secret := s.GetName(), new(proxyconfig.Secret)
	out = decoded{name: name, put: func(change *proxyconfig.Change) { set(&change.Secrets, name, secret) }}
	switch value := content(s.GetGenericSecret().GetSecret()); {
	case s.GetTlsCertificate() != nil:
		certificate, err := tls.X509KeyPair(content(s.GetTlsCertificate().GetCertificateChain()), content(s.GetTlsCertificate().GetPrivateKey()))
		secret.Certificate = &certificate
		return out, within(err, "tls_certificate")
	case d.foreign:
		return out, errors.New("only tls_certificate is supported")
	case name == proxyconfig.UserTokensSecret:
		secret.UserTokens = new(gatewaypb.UserTokens)
		return out, proto.Unmarshal(value, secret.UserTokens)
	default:
		secret.Bytes = value
		return out, nil
	}
}

func content(source *core.DataSource) []byte {
	return append([]byte(source.GetInlineString()), source.GetInlineBytes()...)
}
