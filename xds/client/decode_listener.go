package client

import (
	"fmt"
	"slices"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	router "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcm "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxy "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	udpproxy "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/udp/udp_proxy/v3"
	quicv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/quic/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"github.com/envoyproxy/go-control-plane/pkg/wellknown"

	"github.com/warren-rde/warren/internal/proxyconfig"
	"github.com/warren-rde/warren/xds"
)

// inlineRoutes names the route configuration that a listener has inside it.
func inlineRoutes(listener string) string { return "\x00" + listener }

// A listenerDecoder collects the configuration, routes and references of one listener.
type listenerDecoder struct {
	decoder
	name   string
	config proxyconfig.Listener
	inline *proxyconfig.Routes
	refs   []xds.Key
}

func (d decoder) listener(l *listener.Listener) (decoded, error) {
	ld := &listenerDecoder{decoder: d, name: l.GetName()}
	err := ld.read(l)
	return decoded{name: ld.name, refs: ld.refs, put: func(change *proxyconfig.Change) {
		set(&change.Listeners, ld.name, &ld.config)
		set(&change.Routes, inlineRoutes(ld.name), ld.inline)
	}}, err
}

func (d *listenerDecoder) read(l *listener.Listener) error {
	address, err := decodeAddress(l.GetAddress())
	if err != nil {
		return err
	}
	d.config.Port = address.Port()
	if !address.Addr().IsUnspecified() {
		d.config.Address = address.Addr()
	}
	udp := l.GetAddress().GetSocketAddress().GetProtocol() == core.SocketAddress_UDP
	switch filtered := len(l.GetListenerFilters()) > 0; {
	case udp && d.foreign:
		return badField("address.socket_address.protocol", "only TCP is supported")
	case udp && filtered:
		return d.udp(l)
	case filtered:
		return badField("listener_filters", "not supported")
	}
	d.config.QUIC = udp
	if len(l.GetFilterChains()) != 1 {
		return badField("filter_chains", "want exactly one")
	}
	return within(d.chain(l.GetFilterChains()[0]), "filter_chains[0]")
}

// udp reads the listener of a UDP service.
func (d *listenerDecoder) udp(l *listener.Listener) (err error) {
	const path = "listener_filters[0].typed_config"
	var proxy udpproxy.UdpProxyConfig
	var route udpproxy.Route
	if len(l.GetListenerFilters()) > 1 || len(l.GetFilterChains()) > 0 || l.GetListenerFilters()[0].GetTypedConfig().UnmarshalTo(&proxy) != nil {
		return badField("listener_filters", "want only a udp_proxy, and no filter_chains")
	}
	if err := checkSupported(&proxy); err != nil {
		return within(err, path)
	}
	if m := proxy.GetMatcher(); m.GetMatcherType() != nil || m.GetOnNoMatch().GetAction().GetTypedConfig().UnmarshalTo(&route) != nil || route.GetCluster() == "" {
		return badField(path+".matcher", "want only an on_no_match that routes to a cluster")
	}
	d.config.UDP = true
	d.config.Target, err = d.target(route.GetCluster(), l.GetMetadata())
	return err
}

func (d *listenerDecoder) chain(chain *listener.FilterChain) (err error) {
	d.config.Target, err = d.target("", chain.GetMetadata())
	if err != nil {
		return err
	}
	switch filters := chain.GetFilters(); {
	case d.config.QUIC && (!d.config.Target.Agents || chain.GetTransportSocket() == nil || len(filters) > 0):
		return badField("filters", "with filter_chains, UDP is supported only for agents' QUIC")
	case d.config.QUIC:
		d.refs = append(d.refs, xds.Key{Type: resource.SecretType, Name: proxyconfig.QUICResetSecret})
	case len(filters) != 1:
		return badField("filters", "want exactly one")
	default:
		if err := d.filter(filters[0]); err != nil {
			return within(err, "filters[0].typed_config")
		}
	}
	if chain.GetTransportSocket() == nil {
		return nil
	}
	return within(d.tls(chain.GetTransportSocket()), "transport_socket.typed_config")
}

func (d *listenerDecoder) filter(f *listener.Filter) error {
	config, _ := f.GetTypedConfig().UnmarshalNew() // An unknown type is reported below.
	switch config := config.(type) {
	case *hcm.HttpConnectionManager:
		return d.http(config)
	case *tcpproxy.TcpProxy:
		d.config.Target.Cluster = config.GetCluster()
		if config.GetCluster() == "" {
			return badField("cluster", "it is empty")
		} else if config.GetIdleTimeout().AsDuration() != 0 {
			return badField("idle_timeout", "only 0 is supported")
		}
		return nil
	}
	return fmt.Errorf("the filter %s is not supported", f.GetName())
}

func (d *listenerDecoder) http(manager *hcm.HttpConnectionManager) (err error) {
	for i, f := range manager.GetHttpFilters() {
		if !f.GetTypedConfig().MessageIs(&router.Router{}) && (f.GetTypedConfig() != nil || f.GetName() != wellknown.Router) {
			return badField(fmt.Sprintf("http_filters[%d]", i), "the filter %s is not supported", f.GetName())
		}
	}
	if manager.GetStreamIdleTimeout().AsDuration() != 0 {
		return badField("stream_idle_timeout", "only 0 is supported")
	}
	if !d.foreign {
		d.refs = append(d.refs, xds.Key{Type: resource.SecretType, Name: proxyconfig.UserTokensSecret})
	}
	switch inline := manager.GetRouteConfig(); {
	case inline.GetVhds() != nil:
		return badField("route_config.vhds", "supported only with rds")
	case inline != nil:
		d.config.Routes = inlineRoutes(d.name)
		d.inline, err = d.hosts(d.config.Routes, inline)
		return within(err, "route_config")
	case manager.GetRds().GetRouteConfigName() == "":
		return badField("rds.route_config_name", "it is empty")
	}
	d.config.Routes = manager.GetRds().GetRouteConfigName()
	d.refs = append(d.refs, xds.Key{Type: resource.RouteType, Name: d.config.Routes})
	return nil
}

func (d *listenerDecoder) tls(socket *core.TransportSocket) error {
	config, _ := socket.GetTypedConfig().UnmarshalNew() // An unknown type is reported below.
	if quic, ok := config.(*quicv3.QuicDownstreamTransport); ok && d.config.QUIC {
		config = quic.GetDownstreamTlsContext()
	}
	context, _ := config.(*tlsv3.DownstreamTlsContext)
	secrets := context.GetCommonTlsContext().GetTlsCertificateSdsSecretConfigs()
	if last := len(secrets) - 1; !d.foreign && last > 0 && secrets[last].GetName() == xds.AllHostSecrets {
		secrets, d.config.HostCertificates = secrets[:last], true
		d.refs = append(d.refs, xds.Key{Type: resource.SecretType, Name: xds.AllHostSecrets}, xds.Key{Type: resource.SecretType, Name: proxyconfig.ChallengeSecrets + "*"})
	}
	if len(secrets) == 0 || len(secrets) > 2 || secrets[0].GetName() == "" {
		return badField("common_tls_context.tls_certificate_sds_secret_configs", "want a DownstreamTlsContext with one or two")
	}
	for _, protocol := range context.GetCommonTlsContext().GetAlpnProtocols() {
		if d.config.Routes == "" || !slices.Contains([]string{"h2", "http/1.1", "h2,http/1.1"}, protocol) {
			return badField("common_tls_context.alpn_protocols", "only h2 and http/1.1 are supported, and only for HTTP")
		}
	}
	d.config.Certificate = secrets[0].GetName()
	if len(secrets) == 2 {
		d.config.ExtraCertificate = secrets[1].GetName()
	}
	for _, secret := range secrets {
		d.refs = append(d.refs, xds.Key{Type: resource.SecretType, Name: secret.GetName()})
	}
	return nil
}
