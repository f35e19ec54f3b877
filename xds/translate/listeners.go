package translate

import (
	"fmt"

	xdscore "github.com/cncf/xds/go/xds/core/v3"
	matcher "github.com/cncf/xds/go/xds/type/matcher/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	router "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcm "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxy "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	udpproxy "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/udp/udp_proxy/v3"
	quicv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/quic/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/wellknown"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/xds"
)

// newListener listens on the unspecified address, because each gateway has its own --bind.
func newListener(name string, protocol core.SocketAddress_Protocol, port uint16, chain *listener.FilterChain) *listener.Listener {
	return &listener.Listener{
		Name:         name,
		Address:      address(protocol, "0.0.0.0", port),
		FilterChains: []*listener.FilterChain{chain},
	}
}

// TCPListenerKey returns the key of a port's listener. It names no service, so a port
// that moves to another service is one change and never has two listeners.
func TCPListenerKey(port uint16) xds.Key {
	return xds.Key{Type: resource.ListenerType, Name: fmt.Sprintf("tcp-%d", port)}
}

func tcpListener(port uint16, cluster string, target *core.Metadata) *listener.Listener {
	return newListener(TCPListenerKey(port).Name, core.SocketAddress_TCP, port, &listener.FilterChain{
		Metadata: target,
		Filters: filter(wellknown.TCPProxy, &tcpproxy.TcpProxy{
			StatPrefix:       "tcp",
			ClusterSpecifier: &tcpproxy.TcpProxy_Cluster{Cluster: cluster},
			IdleTimeout:      durationpb.New(0),
		}),
	})
}

func udpListener(port uint16, cluster string, target *core.Metadata) *listener.Listener {
	route := &xdscore.TypedExtensionConfig{Name: "route", TypedConfig: xds.Pack(&udpproxy.Route{Cluster: cluster})}
	proxy := &udpproxy.UdpProxyConfig{StatPrefix: "udp", RouteSpecifier: &udpproxy.UdpProxyConfig_Matcher{Matcher: &matcher.Matcher{
		OnNoMatch: &matcher.Matcher_OnMatch{OnMatch: &matcher.Matcher_OnMatch_Action{Action: route}},
	}}}
	return &listener.Listener{
		Name:     fmt.Sprint(xds.UDPListeners, port),
		Address:  address(core.SocketAddress_UDP, "0.0.0.0", port),
		Metadata: target,
		ListenerFilters: []*listener.ListenerFilter{{
			Name: "envoy.filters.udp_listener.udp_proxy", ConfigType: &listener.ListenerFilter_TypedConfig{TypedConfig: xds.Pack(proxy)},
		}},
	}
}

func httpListener(name string, port uint16, socket *core.TransportSocket) *listener.Listener {
	return newListener(name, core.SocketAddress_TCP, port, &listener.FilterChain{
		TransportSocket: socket,
		Filters: httpFilters(name, &hcm.HttpConnectionManager{
			StripTrailingHostDot: true,
			UpgradeConfigs:       []*hcm.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}},
		}, &router.Router{}),
	})
}

// httpFilters completes a connection manager with what gateways and Envoys share.
func httpFilters(name string, manager *hcm.HttpConnectionManager, routerConfig *router.Router) []*listener.Filter {
	manager.StatPrefix = name
	manager.RouteSpecifier = &hcm.HttpConnectionManager_Rds{Rds: &hcm.Rds{ConfigSource: ads(), RouteConfigName: proxyconfig.WarrenRoutes}}
	manager.StreamIdleTimeout = durationpb.New(0)
	manager.HttpFilters = []*hcm.HttpFilter{{Name: wellknown.Router, ConfigType: &hcm.HttpFilter_TypedConfig{TypedConfig: xds.Pack(routerConfig)}}}
	return filter(wellknown.HTTPConnectionManager, manager)
}

func quicListener(port uint16, certificates []string) *listener.Listener {
	return newListener("quic", core.SocketAddress_UDP, port, &listener.FilterChain{
		Metadata:        agentsTarget(),
		TransportSocket: transportSocket(wellknown.TransportSocketQuic, &quicv3.QuicDownstreamTransport{DownstreamTlsContext: tlsContext(certificates)}),
	})
}
