package client

import (
	"errors"
	"fmt"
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
	udpproxy "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/udp/udp_proxy/v3"
	quicv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/quic/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
)

// supportedFields lists, by message, the fields that a gateway implements or can safely ignore. Any
// other field is refused, because ignoring it could skip an access check. The manual has the same
// list. Messages that are not listed, such as metadata, are not inspected.
var supportedFields = byFullName(map[proto.Message]string{
	&listener.Listener{}:                       "name address filter_chains listener_filters stat_prefix metadata traffic_direction",
	&core.Address{}:                            "socket_address",
	&core.SocketAddress{}:                      "protocol address port_value",
	&listener.FilterChain{}:                    "name filters transport_socket metadata",
	&listener.Filter{}:                         "name typed_config",
	&hcm.HttpFilter{}:                          "name typed_config",
	&core.TransportSocket{}:                    "name typed_config",
	&tcpproxy.TcpProxy{}:                       "stat_prefix cluster idle_timeout",
	&udpproxy.UdpProxyConfig{}:                 "stat_prefix matcher",
	&hcm.HttpConnectionManager{}:               "stat_prefix rds route_config http_filters upgrade_configs use_remote_address strip_trailing_host_dot stream_idle_timeout",
	&hcm.HttpConnectionManager_UpgradeConfig{}: "upgrade_type",
	&router.Router{}:                           "suppress_envoy_headers",
	&hcm.Rds{}:                                 "config_source route_config_name",
	&route.Vhds{}:                              "config_source",
	&core.ConfigSource{}:                       "ads self api_config_source resource_api_version initial_fetch_timeout",
	&core.ApiConfigSource{}:                    "api_type transport_api_version grpc_services set_node_on_first_message_only",
	&core.GrpcService{}:                        "envoy_grpc",
	&core.GrpcService_EnvoyGrpc{}:              "cluster_name",
	&quicv3.QuicDownstreamTransport{}:          "downstream_tls_context",
	&tlsv3.DownstreamTlsContext{}:              "common_tls_context",
	&tlsv3.CommonTlsContext{}:                  "tls_certificate_sds_secret_configs alpn_protocols",
	&tlsv3.SdsSecretConfig{}:                   "name sds_config",

	&route.RouteConfiguration{}:   "name virtual_hosts vhds ignore_port_in_host_matching validate_clusters",
	&route.VirtualHost{}:          "name domains routes",
	&route.Route{}:                "name match route direct_response metadata",
	&route.RouteMatch{}:           "prefix path",
	&route.RouteAction{}:          "cluster timeout",
	&route.DirectResponseAction{}: "status",

	&cluster.Cluster{}:                  "name type eds_cluster_config load_assignment connect_timeout dns_lookup_family metadata",
	&cluster.Cluster_EdsClusterConfig{}: "eds_config service_name",
	&endpoint.ClusterLoadAssignment{}:   "cluster_name endpoints",
	&endpoint.LocalityLbEndpoints{}:     "lb_endpoints priority locality load_balancing_weight",
	&endpoint.LbEndpoint{}:              "endpoint health_status metadata",
	&endpoint.Endpoint{}:                "address hostname",

	&tlsv3.Secret{}:         "name tls_certificate generic_secret",
	&tlsv3.TlsCertificate{}: "certificate_chain private_key",
	&tlsv3.GenericSecret{}:  "secret",
	&core.DataSource{}:      "inline_bytes inline_string",
})

func byFullName(table map[proto.Message]string) map[protoreflect.FullName][]string {
	fields := map[protoreflect.FullName][]string{}
	for message, names := range table {
		fields[proto.MessageName(message)] = strings.Fields(names)
	}
	return fields
}

// A fieldError is about a field, whose path grows as the error is passed up.
type fieldError struct{ path, problem string }

func (e *fieldError) Error() string { return e.path + ": " + e.problem }

func badField(path, format string, args ...any) error {
	return &fieldError{path, fmt.Sprintf(format, args...)}
}

// within prefixes the field path of err, which may be nil.
func within(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	path := fmt.Sprintf(format, args...)
	if inner, ok := errors.AsType[*fieldError](err); ok {
		return &fieldError{path + "." + inner.path, inner.problem}
	}
	return &fieldError{path, err.Error()}
}

// checkSupported returns an error that names an unsupported field of message.
func checkSupported(message proto.Message) (err error) {
	if packed, ok := message.(*anypb.Any); ok {
		if _, known := supportedFields[packed.MessageName()]; !known {
			return fmt.Errorf("%s is not supported", packed.MessageName())
		}
		message, err = packed.UnmarshalNew()
		if err != nil {
			return err
		}
	}
	m := message.ProtoReflect()
	fields, known := supportedFields[m.Descriptor().FullName()]
	if !known {
		return nil
	} else if len(m.GetUnknown()) > 0 {
		return errors.New("it has a field that is newer than this gateway")
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		name := string(field.Name())
		switch {
		case !slices.Contains(fields, name):
			err = badField(name, "not supported")
		case field.Message() == nil:
		case field.IsList():
			for i := 0; i < value.List().Len() && err == nil; i++ {
				err = within(checkSupported(value.List().Get(i).Message().Interface()), "%s[%d]", name, i)
			}
		default:
			err = within(checkSupported(value.Message().Interface()), "%s", name)
		}
		return err == nil
	})
	return err
}
