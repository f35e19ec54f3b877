package translate

import (
	"math"
	"net/netip"
	"time"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpoint "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	router "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcm "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxy "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	previoushosts "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	proxyprotocol "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/proxy_protocol/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	upstreamhttp "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/wellknown"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/warren-rde/warren/internal/envoyconfig"
	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/internal/routing"
	"github.com/warren-rde/warren/xds"
)

// Stock Envoy passes everything to the gateways' mesh ports, where hosts are routed and access is
// checked. So Envoy needs no secret about users, and for a workload it needs only a listener for
// each TCP port. That also spares it from rebuilding its whole route table whenever a host changes.

const (
	http1Cluster = "gateways-http1"
	http2Cluster = "gateways-http2"
	tcpCluster   = "gateways-tcp"

	// maxAttempts is how many gateways Envoy tries, because a dead gateway stays listed for a
	// while.
	maxAttempts = 4
	// bufferLimit is what Envoy keeps for a reader that has stalled.
	bufferLimit = 64 << 10
)

// EnvoySite returns the resources of an Envoy that listens on bind, except its TCP ports.
func EnvoySite(site *routing.Site, bind netip.Addr) Resources {
	r := Resources{}
	if site.HTTPPort != 0 && (!site.HTTPOnLoopback || bind.IsLoopback()) {
		r.addListener(envoyListener("http", bind, site.HTTPPort, &listener.FilterChain{Filters: envoyHTTP("http")}))
	}
	if site.HTTPSPort != 0 {
		r.addSecret(certificateSecret(proxyconfig.HTTPSSecret, site.Certificate, site.Key))
		r.addListener(envoyListener("https", bind, site.HTTPSPort, &listener.FilterChain{
			Filters: envoyHTTP("https"), TransportSocket: tlsSocket([]string{proxyconfig.HTTPSSecret}), TransportSocketConnectTimeout: durationpb.New(10 * time.Second),
		}))
	}

	grpc := anyPath()
	grpc.Grpc = &route.RouteMatch_GrpcRouteMatchOptions{}
	r[xds.Key{Type: resource.RouteType, Name: proxyconfig.WarrenRoutes}] = &route.RouteConfiguration{
		Name:                   proxyconfig.WarrenRoutes,
		RequestHeadersToRemove: []string{"x-envoy-external-address", "x-envoy-internal"},
		// Envoy's built-in X-Forwarded-For would report Envoy's own address for a client on loopback.
		RequestHeadersToAdd: []*core.HeaderValueOption{{Header: &core.HeaderValue{Key: "x-forwarded-for", Value: "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%"}}},
		VirtualHosts: []*route.VirtualHost{{
			Name: "warren", Domains: []string{"*"},
			Routes: []*route.Route{forward(grpc, http2Cluster, nil), forward(anyPath(), http1Cluster, nil)},
			// Neither condition repeats a request that a gateway may have seen.
			RetryPolicy: &route.RetryPolicy{
				RetryOn: "connect-failure,refused-stream", NumRetries: wrapperspb.UInt32(maxAttempts - 1), HostSelectionRetryMaxAttempts: maxAttempts,
				RetryHostPredicate: []*route.RetryPolicy_RetryHostPredicate{{
					Name:       "envoy.retry_host_predicates.previous_hosts",
					ConfigType: &route.RetryPolicy_RetryHostPredicate_TypedConfig{TypedConfig: xds.Pack(&previoushosts.PreviousHostsPredicate{})},
				}},
			},
		}},
	}

	// WebSocket needs HTTP/1.1, as Go's server has no extended CONNECT.
	r.addEnvoyCluster(http1Cluster, site.Gateways, meshTLS("http/1.1"), &upstreamhttp.HttpProtocolOptions_ExplicitHttpConfig{
		ProtocolConfig: &upstreamhttp.HttpProtocolOptions_ExplicitHttpConfig_HttpProtocolOptions{HttpProtocolOptions: &core.Http1ProtocolOptions{EnableTrailers: true}},
	})
	r.addEnvoyCluster(http2Cluster, site.Gateways, meshTLS("h2"), &upstreamhttp.HttpProtocolOptions_ExplicitHttpConfig{
		ProtocolConfig: &upstreamhttp.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: http2Options()},
	})
	// Unlike CONNECT, a connection of its own carries half-closes and resets.
	r.addEnvoyCluster(tcpCluster, site.Gateways, transportSocket("envoy.transport_sockets.upstream_proxy_protocol", &proxyprotocol.ProxyProtocolUpstreamTransport{
		Config: &core.ProxyProtocolConfig{Version: core.ProxyProtocolConfig_V2}, TransportSocket: meshTLS(envoyconfig.TCPProtocol),
	}), nil)
	return r
}

// EnvoyPort returns an Envoy's listener for a TCP port. It names no service, so
// Envoy does not drain a port that moves to another service.
func EnvoyPort(port uint16, bind netip.Addr) Resources {
	r := Resources{}
	r.addListener(envoyListener(TCPListenerKey(port).Name, bind, port, &listener.FilterChain{
		Filters: filter(wellknown.TCPProxy, &tcpproxy.TcpProxy{
			StatPrefix: "tcp", ClusterSpecifier: &tcpproxy.TcpProxy_Cluster{Cluster: tcpCluster},
			IdleTimeout: durationpb.New(0), MaxConnectAttempts: wrapperspb.UInt32(maxAttempts),
		}),
	}))
	return r
}

func envoyListener(name string, bind netip.Addr, port uint16, chain *listener.FilterChain) *listener.Listener {
	l := &listener.Listener{
		Name: name, Address: address(core.SocketAddress_TCP, bind.String(), port), FilterChains: []*listener.FilterChain{chain},
		PerConnectionBufferLimitBytes: wrapperspb.UInt32(bufferLimit),
		// With no idle timeouts, only this ends the connections of clients that have vanished.
		TcpKeepalive: keepAlive(),
	}
	l.Address.GetSocketAddress().Ipv4Compat = bind == netip.IPv6Unspecified()
	return l
}

func keepAlive() *core.TcpKeepalive {
	return &core.TcpKeepalive{KeepaliveTime: wrapperspb.UInt32(15), KeepaliveInterval: wrapperspb.UInt32(15), KeepaliveProbes: wrapperspb.UInt32(9)}
}

// envoyHTTP changes as little of a request as Envoy can, and has a gateway's limits.
func envoyHTTP(name string) []*listener.Filter {
	manager := &hcm.HttpConnectionManager{
		// Envoy then sets X-Forwarded-Proto itself, and ignores the client's value.
		UseRemoteAddress: wrapperspb.Bool(true),
		SkipXffAppend:    true,

		GenerateRequestId:            wrapperspb.Bool(false),
		ServerHeaderTransformation:   hcm.HttpConnectionManager_PASS_THROUGH,
		NormalizePath:                wrapperspb.Bool(false),
		PathWithEscapedSlashesAction: hcm.HttpConnectionManager_KEEP_UNCHANGED,
		Proxy_100Continue:            true,

		RequestHeadersTimeout:     durationpb.New(10 * time.Second),
		MaxRequestHeadersKb:       wrapperspb.UInt32(64),
		CommonHttpProtocolOptions: &core.HttpProtocolOptions{IdleTimeout: durationpb.New(15 * time.Minute), MaxHeadersCount: wrapperspb.UInt32(1000)},
		HttpProtocolOptions:       &core.Http1ProtocolOptions{AcceptHttp_10: true, EnableTrailers: true},
		Http2ProtocolOptions:      http2Options(),
	}
	// kubectl upgrades to spdy/3.1, and Docker to tcp.
	for _, upgrade := range []string{"websocket", "spdy/3.1", "tcp"} {
		manager.UpgradeConfigs = append(manager.UpgradeConfigs, &hcm.HttpConnectionManager_UpgradeConfig{UpgradeType: upgrade})
	}
	return httpFilters(name, manager, &router.Router{SuppressEnvoyHeaders: true})
}

// http2Options makes a connection's window larger than the sum of its streams' windows, so that
// stalled readers do not block other streams.
func http2Options() *core.Http2ProtocolOptions {
	return &core.Http2ProtocolOptions{
		MaxConcurrentStreams: wrapperspb.UInt32(100), InitialStreamWindowSize: wrapperspb.UInt32(1 << 20), InitialConnectionWindowSize: wrapperspb.UInt32(128 << 20),
	}
}

// meshTLS returns the TLS settings for a gateway's mesh port. Its two secrets are in Envoy's bootstrap file.
func meshTLS(protocol string) *core.TransportSocket {
	return transportSocket(wellknown.TransportSocketTLS, &tlsv3.UpstreamTlsContext{CommonTlsContext: &tlsv3.CommonTlsContext{
		TlsParams:                      &tlsv3.TlsParameters{TlsMinimumProtocolVersion: tlsv3.TlsParameters_TLSv1_3, TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3},
		AlpnProtocols:                  []string{protocol},
		TlsCertificateSdsSecretConfigs: []*tlsv3.SdsSecretConfig{{Name: envoyconfig.CertificateSecret}},
		ValidationContextType:          &tlsv3.CommonTlsContext_ValidationContextSdsSecretConfig{ValidationContextSdsSecretConfig: &tlsv3.SdsSecretConfig{Name: envoyconfig.GatewaysSecret}},
	}})
}

func (r Resources) addEnvoyCluster(name string, gateways []routing.Endpoint, socket *core.TransportSocket, protocol *upstreamhttp.HttpProtocolOptions_ExplicitHttpConfig) {
	unlimited, never := wrapperspb.UInt32(math.MaxInt32), wrapperspb.UInt32(0)
	c := &cluster.Cluster{
		TransportSocket: socket, ConnectTimeout: durationpb.New(5 * time.Second), PerConnectionBufferLimitBytes: wrapperspb.UInt32(bufferLimit),
		UpstreamConnectionOptions: &cluster.UpstreamConnectionOptions{TcpKeepalive: keepAlive()},
		// Circuit breakers are off, because the gateways limit each workload and client.
		CircuitBreakers: &cluster.CircuitBreakers{Thresholds: []*cluster.CircuitBreakers_Thresholds{{
			MaxConnections: unlimited, MaxPendingRequests: unlimited, MaxRequests: unlimited, MaxRetries: unlimited,
		}}},
		// A gateway is left out for a while if it cannot be reached, but never for what a workload answers.
		OutlierDetection: &cluster.OutlierDetection{
			SplitExternalLocalOriginErrors: true, ConsecutiveLocalOriginFailure: wrapperspb.UInt32(3),
			Interval: durationpb.New(time.Second), BaseEjectionTime: durationpb.New(5 * time.Second), MaxEjectionTime: durationpb.New(30 * time.Second), MaxEjectionPercent: wrapperspb.UInt32(50),
			EnforcingConsecutive_5Xx: never, EnforcingSuccessRate: never, EnforcingLocalOriginSuccessRate: never,
		},
	}
	if protocol != nil {
		c.TypedExtensionProtocolOptions = map[string]*anypb.Any{"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": xds.Pack(&upstreamhttp.HttpProtocolOptions{
			// Envoy closes an idle connection well before a gateway would.
			CommonHttpProtocolOptions: &core.HttpProtocolOptions{
				IdleTimeout: durationpb.New(5 * time.Minute), MaxHeadersCount: wrapperspb.UInt32(1000), MaxResponseHeadersKb: wrapperspb.UInt32(256),
			},
			UpstreamProtocolOptions: &upstreamhttp.HttpProtocolOptions_ExplicitHttpConfig_{ExplicitHttpConfig: protocol},
		})}
	}
	r.addEDSCluster(name, c)

	group := &endpoint.LocalityLbEndpoints{}
	listed := map[netip.AddrPort]*endpoint.LbEndpoint{}
	for _, gateway := range gateways {
		// A gateway that was restarted is listed twice, until its old lease runs out.
		if listed[gateway.Address] == nil {
			listed[gateway.Address] = lbEndpoint(gateway.Address)
			listed[gateway.Address].HealthStatus = core.HealthStatus_DRAINING
			group.LbEndpoints = append(group.LbEndpoints, listed[gateway.Address])
		}
		if !gateway.Draining {
			listed[gateway.Address].HealthStatus = core.HealthStatus_HEALTHY
		}
	}
	r[xds.Key{Type: resource.EndpointType, Name: name}] = &endpoint.ClusterLoadAssignment{ClusterName: name, Endpoints: []*endpoint.LocalityLbEndpoints{group}}
}
