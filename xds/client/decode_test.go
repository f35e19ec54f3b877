package client

import (
	"strings"
	"testing"

	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3" // A filter that gateways lack.
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"
	"sigs.k8s.io/yaml"

	"github.com/warren-rde/warren/test/must"
)

func TestWhatIsNotSupportedIsNamed(t *testing.T) {
	expand := strings.NewReplacer(
		"LISTENER", `"@type": type.googleapis.com/envoy.config.listener.v3.Listener, name: l, address: {socket_address: {address: 0.0.0.0, port_value: 80}}`,
		"ROUTES", `"@type": type.googleapis.com/envoy.config.route.v3.RouteConfiguration, name: r`,
		"CLUSTER", `"@type": type.googleapis.com/envoy.config.cluster.v3.Cluster, name: c`,
		"SECRET", `"@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret, name: s`,
		"TCP", `"@type": type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy, cluster: c`,
		"HCM", `"@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager`,
		"RBAC", `"@type": type.googleapis.com/envoy.extensions.filters.http.rbac.v3.RBAC`,
		"TLS", `"@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext`,
	).Replace
	const filter, route = "filter_chains[0].filters[0].typed_config.", "virtual_hosts[0].routes[0]."
	for text, want := range map[string]string{
		`LISTENER, filter_chains: [{filters: [{typed_config: {TCP}}]}]`:                                                                            "",
		`LISTENER, filter_chains: [{filters: [{typed_config: {TCP}}]}], listener_filters: [{name: x}]`:                                             "listener_filters: not supported",
		`LISTENER, filter_chains: [{filters: [{typed_config: {TCP}}], filter_chain_match: {}}]`:                                                    "filter_chains[0].filter_chain_match: not supported",
		`LISTENER, filter_chains: [{filters: [{name: x}, {typed_config: {TCP}}]}]`:                                                                 "filter_chains[0].filters: want exactly one",
		`LISTENER, filter_chains: [{filters: [{name: envoy.filters.network.rbac}]}]`:                                                               "the filter envoy.filters.network.rbac is not supported",
		`LISTENER, filter_chains: [{filters: [{typed_config: {TCP, idle_timeout: 5s}}]}]`:                                                          filter + "idle_timeout: only 0",
		`LISTENER, filter_chains: [{filters: [{typed_config: {HCM, http_filters: [{name: lua}]}}]}]`:                                               filter + "http_filters[0]: the filter lua is not",
		`LISTENER, filter_chains: [{filters: [{typed_config: {HCM, http_filters: [{typed_config: {RBAC}}]}}]}]`:                                    filter + "http_filters[0].typed_config: envoy.extensions.filters.http.rbac.v3.RBAC is not",
		`LISTENER, filter_chains: [{filters: [{typed_config: {HCM, route_config: {}, normalize_path: true}}]}]`:                                    filter + "normalize_path: not supported",
		`LISTENER, filter_chains: [{filters: [{typed_config: {TCP}}], transport_socket: {typed_config: {TLS, require_client_certificate: true}}}]`: "typed_config.require_client_certificate: not supported",

		`ROUTES, virtual_hosts: [{domains: ["*.a", "b:80"], routes: [{match: {path: /}, route: {cluster: c, timeout: 1s}}]}]`:  "",
		`ROUTES, virtual_hosts: [{routes: [{match: {prefix: /, headers: [{name: a}]}, route: {cluster: c}}]}]`:                 route + "match.headers: not supported",
		`ROUTES, virtual_hosts: [{routes: [{match: {prefix: /}, route: {cluster: c}, typed_per_filter_config: {a: {RBAC}}}]}]`: route + "typed_per_filter_config: not supported",
		`ROUTES, virtual_hosts: [{routes: [{match: {prefix: /}, direct_response: {status: 403}}]}]`:                            route + "direct_response.status: only 404",
		`ROUTES, virtual_hosts: [{domains: ["a.*"]}]`:                                                                          "virtual_hosts[0].domains[0]: the only wildcards",
		`ROUTES, virtual_hosts: [{domains: [a]}, {domains: [A]}]`:                                                              "virtual_hosts[1].domains: a is there twice",
		`ROUTES, vhds: {}`: "vhds: it takes the delta protocol",

		`CLUSTER, type: EDS, connect_timeout: 1s, lb_policy: ROUND_ROBIN`: "",
		`CLUSTER, type: STRICT_DNS`:                                       "type: STRICT_DNS is not supported",
		`CLUSTER, transport_socket: {}`:                                   "transport_socket: not supported",
		`CLUSTER, load_assignment: {endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: example.com}}}}]}]}`: `load_assignment.endpoints[0].lb_endpoints[0].endpoint.address.socket_address.address: "example.com" is not`,
		`SECRET, tls_certificate: {private_key: {filename: /etc/key}}`:                                                               "tls_certificate.private_key.filename: not supported",
	} {
		packed := new(anypb.Any)
		must.Value(0, protojson.Unmarshal(must.Value(yaml.YAMLToJSON([]byte("{"+expand(text)+"}"))), packed))
		_, err := decoder{foreign: true}.decode(packed.GetTypeUrl(), packed)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n\tgives %v\n\twant %q", text, err, want)
		}
	}
}
