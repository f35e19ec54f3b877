package test

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	"github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	"github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	// These are the types that the snapshots have beside those that the cache knows.
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"

	"github.com/warren-rde/warren/test/must"
	"github.com/warren-rde/warren/test/rig"
	"github.com/warren-rde/warren/test/rig/rigtest"
)

// A snapshotServer is go-control-plane as its own example has it. It knows nothing of Warren.
type snapshotServer struct {
	t         *testing.T
	addr      string
	cache     cache.SnapshotCache
	version   int
	rejection atomic.Value
	stop      func()
}

func (s *snapshotServer) start() {
	l, _ := listen(s.t, cmp.Or(s.addr, "127.0.0.1:0"))
	note := func(message string) {
		if message != "" {
			s.rejection.Store(message)
		}
	}
	grpcServer := grpc.NewServer()
	discovery.RegisterAggregatedDiscoveryServiceServer(grpcServer, server.NewServer(s.t.Context(), s.cache, server.CallbackFuncs{
		StreamRequestFunc: func(_ context.Context, _ int64, r *discovery.DiscoveryRequest) error {
			note(r.GetErrorDetail().GetMessage())
			return nil
		},
		StreamDeltaRequestFunc: func(_ context.Context, _ int64, r *discovery.DeltaDiscoveryRequest) error {
			note(r.GetErrorDetail().GetMessage())
			return nil
		},
	}))
	s.addr, s.stop = l.Addr().String(), grpcServer.Stop
	s.t.Cleanup(s.stop)
	go func() { _ = grpcServer.Serve(l) }()
}

// set takes a list of resources in YAML.
func (s *snapshotServer) set(text string) {
	var list []json.RawMessage
	must.Do(s.t, yaml.Unmarshal([]byte(strings.ReplaceAll(text, "type: envoy", `"@type": type.googleapis.com/envoy`)), &list))
	byType := map[string][]types.Resource{}
	for _, item := range list {
		packed := new(anypb.Any)
		must.Do(s.t, protojson.Unmarshal(item, packed))
		message, err := packed.UnmarshalNew()
		must.Do(s.t, err)
		byType[packed.GetTypeUrl()] = append(byType[packed.GetTypeUrl()], message)
	}
	s.version++
	snapshot, err := cache.NewSnapshot(fmt.Sprint(s.version), byType)
	must.Do(s.t, err)
	must.Do(s.t, s.cache.SetSnapshot(s.t.Context(), "proxy-1", snapshot))
}

// anyConfiguration has a listener for each of HTTP and TCP, with and without TLS.
const anyConfiguration = `
- {type: envoy.config.listener.v3.Listener, name: web, address: {socket_address: {address: 0.0.0.0, port_value: $PORT0}}, filter_chains: [{filters: [
    {name: envoy.filters.network.http_connection_manager, typed_config: {
      type: envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager, stat_prefix: web,
      rds: {route_config_name: sites, config_source: {ads: {}, resource_api_version: V3}},
      http_filters: [$FILTER{name: envoy.filters.http.router, typed_config: {type: envoy.extensions.filters.http.router.v3.Router}}]}}]}]}
- {type: envoy.config.listener.v3.Listener, name: secure, address: {socket_address: {address: 127.0.0.1, port_value: $PORT1}}, filter_chains: [{
    transport_socket: &tls {name: envoy.transport_sockets.tls, typed_config: {type: envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext,
      common_tls_context: {tls_certificate_sds_secret_configs: [{name: site, sds_config: {ads: {}}}]}}},
    filters: [{name: envoy.filters.network.http_connection_manager, typed_config: {
      type: envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager, stat_prefix: secure,
      route_config: {virtual_hosts: [{name: all, domains: ["*"], routes: [{match: {prefix: /}, route: {cluster: pages}}]}]},
      http_filters: [{name: envoy.filters.http.router}]}}]}]}
- {type: envoy.config.listener.v3.Listener, name: raw, address: {socket_address: {address: 0.0.0.0, port_value: $PORT2}}, filter_chains: [{filters: [
    {name: envoy.filters.network.tcp_proxy, typed_config: {type: envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy, stat_prefix: raw, cluster: pair}}]}]}
- {type: envoy.config.listener.v3.Listener, name: wrapped, address: {socket_address: {address: 0.0.0.0, port_value: $PORT3}}, filter_chains: [{transport_socket: *tls, filters: [
    {name: envoy.filters.network.tcp_proxy, typed_config: {type: envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy, stat_prefix: raw, cluster: echo}}]}]}
- {type: envoy.config.route.v3.RouteConfiguration, name: sites, virtual_hosts: [
    {name: app, domains: [app.example, "*.app.example"], routes: [
      {match: {path: /exact}, route: {cluster: pages}},
      {match: {prefix: /slow}, route: {cluster: slow, timeout: 0.1s}},
      {match: {prefix: /empty}, route: {cluster: absent}},
      {match: {prefix: /}, route: {cluster: $APP}}]},
    {name: mirror, domains: [mirror.example], routes: [{match: {prefix: /}, route: {cluster: mirror}}]}]}
- {type: envoy.config.cluster.v3.Cluster, name: $APP, type: EDS, connect_timeout: 5s, eds_cluster_config: {service_name: $APP-pods, eds_config: {ads: {}}}}
- {type: envoy.config.endpoint.v3.ClusterLoadAssignment, cluster_name: $APP-pods, endpoints: [
    {lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $APP_PORT}}}},
                    {endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $SPARE}}}, health_status: UNHEALTHY}]},
    {priority: 1, lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: $SPARE}}}}]}]}
- {type: envoy.extensions.transport_sockets.tls.v3.Secret, name: site, tls_certificate: {certificate_chain: {inline_string: $CERT}, private_key: {inline_string: $KEY}}}
`

func staticCluster(name string, ports ...int) string {
	var endpoints []string
	for _, port := range ports {
		endpoints = append(endpoints, fmt.Sprintf("{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: %d}}}}", port))
	}
	return fmt.Sprintf("- {type: envoy.config.cluster.v3.Cluster, name: %s, load_assignment: {cluster_name: %[1]s, endpoints: [{lb_endpoints: [%s]}]}}\n", name, strings.Join(endpoints, ", "))
}

func TestAnyXDSServer(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"sotw": nil, "delta": {"--xds-delta"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			anyXDSServer(t, flags)
		})
	}
}

func anyXDSServer(t *testing.T, flags []string) {
	r, p := rigtest.New(t), newPairServer(t)
	port, err := r.Ports(5)
	must.Do(t, err)
	certificate, key, err := certutil.GenerateSelfSignedCertKey("app.example", nil, nil)
	must.Do(t, err)
	trusting := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "app.example"}
	trusting.RootCAs.AppendCertsFromPEM(certificate)

	control := &snapshotServer{t: t, cache: cache.NewSnapshotCache(true, cache.IDHash{}, nil)}
	statics := staticCluster("pages", serveText(t, "page"), serveText(t, "page")) + staticCluster("pair", p.Port) + staticCluster("echo", serveTCP(t, echoBack)) +
		staticCluster("mirror", serveHTTP(t, mirror)) + staticCluster("slow", serveHTTP(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	spare := serveText(t, "spare")
	publish := func(app, filter string) {
		control.set(strings.NewReplacer(
			"$PORT0", fmt.Sprint(port), "$PORT1", fmt.Sprint(port+1), "$PORT2", fmt.Sprint(port+2), "$PORT3", fmt.Sprint(port+3), "$SPARE", fmt.Sprint(spare),
			"$APP_PORT", fmt.Sprint(serveText(t, app)), "$APP", app, "$FILTER", filter, "$CERT", strconv.Quote(string(certificate)), "$KEY", strconv.Quote(string(key)),
		).Replace(anyConfiguration) + statics)
	}
	publish("blue", "")
	control.start()
	_, err = r.Start(rig.Command{Program: "warrend", Args: append([]string{"dataplane", "--xds-server", control.addr, "--name", "proxy-1", "--admin-port", fmt.Sprint(port + 4)}, flags...)})
	must.Do(t, err)

	client := &http.Client{Transport: &http.Transport{TLSClientConfig: trusting, DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(addr)
		return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
	}}}
	defer client.CloseIdleConnections()
	get := func(host string, offset int, path string) reply {
		return fetch(t.Context(), client, fmt.Sprint(host, ":", port+offset, path))
	}
	rigtest.Eventually(t, func() error { return get("http://localhost", 4, "/readyz").hasStatus(http.StatusOK) })
	must.Do(t, errors.Join(
		get("http://app.example", 0, "/").hasBody("blue"), get("http://a.b.app.example", 0, "/exact/not").hasBody("blue"), get("http://app.example", 0, "/exact?q").hasBody("page"),
		get("https://app.example", 1, "/").hasBody("page"), get("http://other.example", 0, "/").hasStatus(http.StatusNotFound),
		get("http://app.example", 0, "/slow").hasStatus(http.StatusGatewayTimeout), get("http://app.example", 0, "/empty").hasStatus(http.StatusServiceUnavailable),
	))
	socket, _, err := websocket.Dial(t.Context(), fmt.Sprint("ws://mirror.example:", port), &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // The library does.
	must.Do(t, err)
	defer socket.CloseNow() //nolint:errcheck // The test is over.
	must.Do(t, echo(websocket.NetConn(t.Context(), socket, websocket.MessageBinary)))

	near, far := p.pair(rig.Loopback(port + 2))
	must.Do(t, errors.Join(sendAll(near, far), sendAll(far, near)))
	near, far = p.pair(rig.Loopback(port + 2))
	rig.Reset(far)
	must.Do(t, checkAborted("the client's end", near))

	// The route moves to a new cluster as the old one goes, and no request fails.
	stop := checkContinuously(t, func() error { return get("http://app.example", 0, "/").hasStatus(http.StatusOK) })
	publish("green", "")
	rigtest.Eventually(t, func() error { return get("http://app.example", 0, "/").hasBody("green") })
	publish("green", "{name: guard, typed_config: {type: envoy.extensions.filters.http.rbac.v3.RBAC}}, ")
	rigtest.Eventually(t, func() error { return equal("there being a rejection", control.rejection.Load() != nil, true) })
	mentions(t, control.rejection.Load().(string), "web: filter_chains[0].filters[0].typed_config.http_filters[0].typed_config", "RBAC is not supported")
	control.stop()
	publish("red", "")
	control.start()
	rigtest.Eventually(t, func() error { return get("http://app.example", 0, "/").hasBody("red") })
	stop()

	dump := get("http://localhost", 4, "/config_dump")
	if mentions(t, dump.body, "red-pods", `"name":"site"`); strings.Contains(dump.body, "PRIVATE KEY") || strings.Contains(dump.body, "green") {
		t.Errorf("the dump has a key, or what is gone:\n%s", dump.body)
	}
	wrapped, err := tls.Dial("tcp", rig.Loopback(port+3), trusting)
	must.Do(t, err)
	defer wrapped.Close()
	_, err = io.WriteString(wrapped, "all of it")
	must.Do(t, errors.Join(err, wrapped.CloseWrite()))
	echoed, err := io.ReadAll(wrapped)
	must.Do(t, errors.Join(err, equal("the echo", string(echoed), "all of it")))
}
