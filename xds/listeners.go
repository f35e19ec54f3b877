package xds

import (
	"fmt"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	router "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcm "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxy "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	quicv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/quic/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/wellknown"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

func (r resources) addListener(l *listener.Listener) {
	r[key{resource.ListenerType, l.GetName()}] = l
}

// newListener leaves the address open: each gateway has its own --bind.
func newListener(name string, protocol core.SocketAddress_Protocol, port uint16, chain *listener.FilterChain) *listener.Listener {
	return &listener.Listener{
		Name:         name,
		Address:      address(protocol, "0.0.0.0", port),
		FilterChains: []*listener.FilterChain{chain},
	}
}

// tcpListenerKey has only the port, so that one which passes from one service to
// another is one change and never two listeners.
func tcpListenerKey(port uint16) key { return key{resource.ListenerType, fmt.Sprintf("tcp-%d", port)} }

func tcpListener(port uint16, cluster string, target *core.Metadata) *listener.Listener {
	return newListener(tcpListenerKey(port).name, core.SocketAddress_TCP, port, &listener.FilterChain{
		Metadata: target,
		Filters: filter(wellknown.TCPProxy, &tcpproxy.TcpProxy{
			StatPrefix:       "tcp",
			ClusterSpecifier: &tcpproxy.TcpProxy_Cluster{Cluster: cluster},
			IdleTimeout:      durationpb.New(0),
		}),
	})
}

func httpListener(name string, port uint16, socket *core.TransportSocket) *listener.Listener {
	return newListener(name, core.SocketAddress_TCP, port, &listener.FilterChain{
		TransportSocket: socket,
		Filters: filter(wellknown.HTTPConnectionManager, &hcm.HttpConnectionManager{
			StatPrefix:           name,
			RouteSpecifier:       &hcm.HttpConnectionManager_Rds{Rds: &hcm.Rds{ConfigSource: ads(), RouteConfigName: routesName}},
			StripTrailingHostDot: true,
			StreamIdleTimeout:    durationpb.New(0),
			UpgradeConfigs:       []*hcm.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}},
			HttpFilters: []*hcm.HttpFilter{{
				Name:       wellknown.Router,
				ConfigType: &hcm.HttpFilter_TypedConfig{TypedConfig: pack(&router.Router{})},
			}},
		}),
	})
}

func quicListener(port uint16, certificates []string) *listener.Listener {
	return newListener("quic", core.SocketAddress_UDP, port, &listener.FilterChain{
		Metadata:        agentsTarget(),
		TransportSocket: transportSocket(wellknown.TransportSocketQuic, &quicv3.QuicDownstreamTransport{DownstreamTlsContext: tlsContext(certificates)}),
	})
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
	return &core.TransportSocket{Name: name, ConfigType: &core.TransportSocket_TypedConfig{TypedConfig: pack(config)}}
}

func filter(name string, config proto.Message) []*listener.Filter {
	return []*listener.Filter{{Name: name, ConfigType: &listener.Filter_TypedConfig{TypedConfig: pack(config)}}}
}
