package xds

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpoint "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	router "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcm "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxy "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	quicv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/quic/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"

	"github.com/warren-rde/warren/internal/gatewaypb"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/routing"
)

// This file is the inverse of the translation. A filter that a gateway does not
// implement is an error: skipping it could skip someone's access check.

func decodeListener(l *listener.Listener) (*proxyconfig.Listener, error) {
	socket := l.GetAddress().GetSocketAddress()
	switch {
	case socket.GetPortValue() == 0 || socket.GetPortValue() > 65535:
		return nil, errors.New("address.socket_address.port_value: want 1 to 65535")
	case len(l.GetListenerFilters()) > 0:
		return nil, errors.New("listener_filters: not supported")
	case len(l.GetFilterChains()) != 1 || l.GetFilterChains()[0].GetFilterChainMatch() != nil:
		return nil, errors.New("filter_chains: want exactly one, with no match")
	}
	chain := l.GetFilterChains()[0]
	out := &proxyconfig.Listener{Port: uint16(socket.GetPortValue()), QUIC: socket.GetProtocol() == core.SocketAddress_UDP}
	var err error
	if out.Certificate, out.ExtraCertificate, err = decodeTransportSocket(chain.GetTransportSocket()); err != nil {
		return nil, fmt.Errorf("transport_socket: %w", err)
	}
	if out.Target, err = decodeTarget("", chain.GetMetadata()); err != nil {
		return nil, err
	}
	if out.QUIC {
		if !out.Target.Agents || out.Certificate == "" || len(chain.GetFilters()) > 0 {
			return nil, errors.New("address: UDP is supported only for agents' QUIC")
		}
		return out, nil
	}
	if len(chain.GetFilters()) != 1 {
		return nil, errors.New("filters: want exactly one")
	}
	return out, decodeFilter(chain.GetFilters()[0], out)
}

func decodeFilter(f *listener.Filter, out *proxyconfig.Listener) error {
	config, _ := f.GetTypedConfig().UnmarshalNew() // An unknown type is reported below.
	switch config := config.(type) {
	case *tcpproxy.TcpProxy:
		if out.Target.Cluster = config.GetCluster(); out.Target.Cluster == "" || out.Certificate != "" {
			return errors.New("tcp_proxy: want one cluster and no TLS")
		}
	case *hcm.HttpConnectionManager:
		if out.Routes = config.GetRds().GetRouteConfigName(); out.Routes == "" {
			return errors.New("http_connection_manager: want rds")
		}
		for _, f := range config.GetHttpFilters() {
			if !f.GetTypedConfig().MessageIs(&router.Router{}) {
				return fmt.Errorf("http_filters: %s is not supported", f.GetName())
			}
		}
	default:
		return fmt.Errorf("filters: %s is not supported", f.GetName())
	}
	return nil
}

// decodeTransportSocket returns the names of the certificates, if there is TLS.
func decodeTransportSocket(socket *core.TransportSocket) (first, extra string, err error) {
	if socket == nil {
		return "", "", nil
	}
	config, _ := socket.GetTypedConfig().UnmarshalNew() // An unknown type is reported below.
	if quic, ok := config.(*quicv3.QuicDownstreamTransport); ok {
		config = quic.GetDownstreamTlsContext()
	}
	context, _ := config.(*tlsv3.DownstreamTlsContext)
	secrets := context.GetCommonTlsContext().GetTlsCertificateSdsSecretConfigs()
	if len(secrets) == 0 || len(secrets) > 2 || context.GetRequireClientCertificate().GetValue() {
		return "", "", errors.New("want TLS with one or two certificates from SDS and none from the client")
	}
	if len(secrets) == 2 {
		extra = secrets[1].GetName()
	}
	return secrets[0].GetName(), extra, nil
}

// routes is a route configuration. It has no content: that comes by VHDS.
type routes struct{}

func decodeRoutes(r *route.RouteConfiguration) (*routes, error) {
	if r.GetVhds() == nil || len(r.GetVirtualHosts()) > 0 {
		return nil, errors.New("virtual_hosts: want them all by vhds")
	}
	return &routes{}, nil
}

func decodeVirtualHost(v *route.VirtualHost) (*proxyconfig.VirtualHost, error) {
	out := &proxyconfig.VirtualHost{Domains: v.GetDomains()}
	out.Routes, _, _ = strings.Cut(v.GetName(), "/")
	for i, r := range v.GetRoutes() {
		var path proxyconfig.Path
		switch match := r.GetMatch().GetPathSpecifier().(type) {
		case *route.RouteMatch_Prefix:
			path.Match, path.Prefix = match.Prefix, true
		case *route.RouteMatch_Path:
			path.Match = match.Path
		default:
			return nil, fmt.Errorf("routes[%d].match: want prefix or path", i)
		}
		to := r.GetRoute().GetCluster()
		if to == "" && r.GetDirectResponse().GetStatus() != http.StatusNotFound {
			return nil, fmt.Errorf("routes[%d]: want one cluster, or a direct 404", i)
		}
		var err error
		if path.Target, err = decodeTarget(to, r.GetMetadata()); err != nil {
			return nil, fmt.Errorf("routes[%d].%w", i, err)
		}
		out.Paths = append(out.Paths, path)
	}
	return out, nil
}

func decodeTarget(cluster string, meta *core.Metadata) (proxyconfig.Target, error) {
	target, err := unpack[gatewaypb.Target](meta)
	return proxyconfig.Target{Cluster: cluster, Service: target.GetService(), Agents: target.GetAgents()}, err
}

func decodeCluster(c *cluster.Cluster) (*proxyconfig.Cluster, error) {
	if c.GetType() != cluster.Cluster_EDS {
		return nil, errors.New("type: want EDS")
	}
	workload, err := unpack[gatewaypb.Workload](c.GetMetadata())
	return &proxyconfig.Cluster{Workload: workload}, err
}

func decodeEndpoints(a *endpoint.ClusterLoadAssignment) (*proxyconfig.Endpoints, error) {
	slices.SortStableFunc(a.GetEndpoints(), func(a, b *endpoint.LocalityLbEndpoints) int {
		return cmp.Compare(a.GetPriority(), b.GetPriority())
	})
	out := &proxyconfig.Endpoints{}
	for _, group := range a.GetEndpoints() {
		for _, e := range group.GetLbEndpoints() {
			socket := e.GetEndpoint().GetAddress().GetSocketAddress()
			ip, err := netip.ParseAddr(socket.GetAddress())
			if err != nil {
				return nil, fmt.Errorf("lb_endpoints: %w", err)
			}
			peer, err := unpack[gatewaypb.Peer](e.GetMetadata())
			if err != nil {
				return nil, fmt.Errorf("lb_endpoints.%w", err)
			}
			out.List = append(out.List, routing.Endpoint{
				Address:   netip.AddrPortFrom(ip, uint16(socket.GetPortValue())),
				GatewayID: peer.GetGatewayId(),
				SessionID: peer.GetSessionId(),
				Starting:  routing.NamesOf(peer.GetStarting()),
			})
		}
	}
	return out, nil
}

func decodeSecret(s *tlsv3.Secret) (*proxyconfig.Secret, error) {
	value := s.GetGenericSecret().GetSecret().GetInlineBytes()
	switch {
	case s.GetTlsCertificate() != nil:
		pair := s.GetTlsCertificate()
		certificate, err := tls.X509KeyPair(pair.GetCertificateChain().GetInlineBytes(), pair.GetPrivateKey().GetInlineBytes())
		return &proxyconfig.Secret{Certificate: &certificate}, err
	case s.GetName() == proxyconfig.UserTokensSecret:
		tokens := new(gatewaypb.UserTokens)
		return &proxyconfig.Secret{UserTokens: tokens}, proto.Unmarshal(value, tokens)
	}
	return &proxyconfig.Secret{Bytes: value}, nil
}

// message is a pointer to the protobuf message M.
type message[M any] interface {
	*M
	proto.Message
}

// unpack returns Warren's message in meta, or nil if there is none.
func unpack[M any, P message[M]](meta *core.Metadata) (P, error) {
	packed := meta.GetTypedFilterMetadata()[metadataKey]
	if packed == nil {
		return nil, nil
	}
	m := P(new(M))
	if err := packed.UnmarshalTo(m); err != nil {
		return nil, fmt.Errorf("metadata: %w", err)
	}
	return m, nil
}
