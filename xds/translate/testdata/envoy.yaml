Cluster gateways-http1:
  circuit_breakers:
    thresholds:
    - max_connections: 2147483647
      max_pending_requests: 2147483647
      max_requests: 2147483647
      max_retries: 2147483647
  connect_timeout: 5s
  eds_cluster_config:
    eds_config:
      ads: {}
      resource_api_version: V3
  name: gateways-http1
  outlier_detection:
    base_ejection_time: 5s
    consecutive_local_origin_failure: 3
    enforcing_consecutive_5xx: 0
    enforcing_local_origin_success_rate: 0
    enforcing_success_rate: 0
    interval: 1s
    max_ejection_percent: 50
    max_ejection_time: 30s
    split_external_local_origin_errors: true
  per_connection_buffer_limit_bytes: 65536
  transport_socket:
    name: envoy.transport_sockets.tls
    typed_config:
      '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
      common_tls_context:
        alpn_protocols:
        - http/1.1
        tls_certificate_sds_secret_configs:
        - name: warren-certificate
        tls_params:
          tls_maximum_protocol_version: TLSv1_3
          tls_minimum_protocol_version: TLSv1_3
        validation_context_sds_secret_config:
          name: warren-gateways
  type: EDS
  typed_extension_protocol_options:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      common_http_protocol_options:
        idle_timeout: 300s
        max_headers_count: 1000
        max_response_headers_kb: 256
      explicit_http_config:
        http_protocol_options:
          enable_trailers: true
  upstream_connection_options:
    tcp_keepalive:
      keepalive_interval: 15
      keepalive_probes: 9
      keepalive_time: 15
Cluster gateways-http2:
  circuit_breakers:
    thresholds:
    - max_connections: 2147483647
      max_pending_requests: 2147483647
      max_requests: 2147483647
      max_retries: 2147483647
  connect_timeout: 5s
  eds_cluster_config:
    eds_config:
      ads: {}
      resource_api_version: V3
  name: gateways-http2
  outlier_detection:
    base_ejection_time: 5s
    consecutive_local_origin_failure: 3
    enforcing_consecutive_5xx: 0
    enforcing_local_origin_success_rate: 0
    enforcing_success_rate: 0
    interval: 1s
    max_ejection_percent: 50
    max_ejection_time: 30s
    split_external_local_origin_errors: true
  per_connection_buffer_limit_bytes: 65536
  transport_socket:
    name: envoy.transport_sockets.tls
    typed_config:
      '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
      common_tls_context:
        alpn_protocols:
        - h2
        tls_certificate_sds_secret_configs:
        - name: warren-certificate
        tls_params:
          tls_maximum_protocol_version: TLSv1_3
          tls_minimum_protocol_version: TLSv1_3
        validation_context_sds_secret_config:
          name: warren-gateways
  type: EDS
  typed_extension_protocol_options:
    envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
      '@type': type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
      common_http_protocol_options:
        idle_timeout: 300s
        max_headers_count: 1000
        max_response_headers_kb: 256
      explicit_http_config:
        http2_protocol_options:
          initial_connection_window_size: 134217728
          initial_stream_window_size: 1048576
          max_concurrent_streams: 100
  upstream_connection_options:
    tcp_keepalive:
      keepalive_interval: 15
      keepalive_probes: 9
      keepalive_time: 15
Cluster gateways-tcp:
  circuit_breakers:
    thresholds:
    - max_connections: 2147483647
      max_pending_requests: 2147483647
      max_requests: 2147483647
      max_retries: 2147483647
  connect_timeout: 5s
  eds_cluster_config:
    eds_config:
      ads: {}
      resource_api_version: V3
  name: gateways-tcp
  outlier_detection:
    base_ejection_time: 5s
    consecutive_local_origin_failure: 3
    enforcing_consecutive_5xx: 0
    enforcing_local_origin_success_rate: 0
    enforcing_success_rate: 0
    interval: 1s
    max_ejection_percent: 50
    max_ejection_time: 30s
    split_external_local_origin_errors: true
  per_connection_buffer_limit_bytes: 65536
  transport_socket:
    name: envoy.transport_sockets.upstream_proxy_protocol
    typed_config:
      '@type': type.googleapis.com/envoy.extensions.transport_sockets.proxy_protocol.v3.ProxyProtocolUpstreamTransport
      config:
        version: V2
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          common_tls_context:
            alpn_protocols:
            - warren-tcp/1
            tls_certificate_sds_secret_configs:
            - name: warren-certificate
            tls_params:
              tls_maximum_protocol_version: TLSv1_3
              tls_minimum_protocol_version: TLSv1_3
            validation_context_sds_secret_config:
              name: warren-gateways
  type: EDS
  upstream_connection_options:
    tcp_keepalive:
      keepalive_interval: 15
      keepalive_probes: 9
      keepalive_time: 15
ClusterLoadAssignment gateways-http1:
  cluster_name: gateways-http1
  endpoints:
  - lb_endpoints:
    - endpoint:
        address:
          socket_address:
            address: 192.0.2.1
            port_value: 15443
      health_status: HEALTHY
    - endpoint:
        address:
          socket_address:
            address: 2001:db8::2
            port_value: 15443
      health_status: DRAINING
ClusterLoadAssignment gateways-http2:
  cluster_name: gateways-http2
  endpoints:
  - lb_endpoints:
    - endpoint:
        address:
          socket_address:
            address: 192.0.2.1
            port_value: 15443
      health_status: HEALTHY
    - endpoint:
        address:
          socket_address:
            address: 2001:db8::2
            port_value: 15443
      health_status: DRAINING
ClusterLoadAssignment gateways-tcp:
  cluster_name: gateways-tcp
  endpoints:
  - lb_endpoints:
    - endpoint:
        address:
          socket_address:
            address: 192.0.2.1
            port_value: 15443
      health_status: HEALTHY
    - endpoint:
        address:
          socket_address:
            address: 2001:db8::2
            port_value: 15443
      health_status: DRAINING
Listener http:
  address:
    socket_address:
      address: '::'
      ipv4_compat: true
      port_value: 8080
  filter_chains:
  - filters:
    - name: envoy.filters.network.http_connection_manager
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
        common_http_protocol_options:
          idle_timeout: 900s
          max_headers_count: 1000
        generate_request_id: false
        http_filters:
        - name: envoy.filters.http.router
          typed_config:
            '@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
            suppress_envoy_headers: true
        http_protocol_options:
          accept_http_10: true
          enable_trailers: true
        http2_protocol_options:
          initial_connection_window_size: 134217728
          initial_stream_window_size: 1048576
          max_concurrent_streams: 100
        max_request_headers_kb: 64
        normalize_path: false
        path_with_escaped_slashes_action: KEEP_UNCHANGED
        proxy_100_continue: true
        rds:
          config_source:
            ads: {}
            resource_api_version: V3
          route_config_name: hosts
        request_headers_timeout: 10s
        server_header_transformation: PASS_THROUGH
        skip_xff_append: true
        stat_prefix: http
        stream_idle_timeout: 0s
        upgrade_configs:
        - upgrade_type: websocket
        - upgrade_type: spdy/3.1
        - upgrade_type: tcp
        use_remote_address: true
  name: http
  per_connection_buffer_limit_bytes: 65536
  tcp_keepalive:
    keepalive_interval: 15
    keepalive_probes: 9
    keepalive_time: 15
Listener https:
  address:
    socket_address:
      address: '::'
      ipv4_compat: true
      port_value: 8443
  filter_chains:
  - filters:
    - name: envoy.filters.network.http_connection_manager
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
        common_http_protocol_options:
          idle_timeout: 900s
          max_headers_count: 1000
        generate_request_id: false
        http_filters:
        - name: envoy.filters.http.router
          typed_config:
            '@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
            suppress_envoy_headers: true
        http_protocol_options:
          accept_http_10: true
          enable_trailers: true
        http2_protocol_options:
          initial_connection_window_size: 134217728
          initial_stream_window_size: 1048576
          max_concurrent_streams: 100
        max_request_headers_kb: 64
        normalize_path: false
        path_with_escaped_slashes_action: KEEP_UNCHANGED
        proxy_100_continue: true
        rds:
          config_source:
            ads: {}
            resource_api_version: V3
          route_config_name: hosts
        request_headers_timeout: 10s
        server_header_transformation: PASS_THROUGH
        skip_xff_append: true
        stat_prefix: https
        stream_idle_timeout: 0s
        upgrade_configs:
        - upgrade_type: websocket
        - upgrade_type: spdy/3.1
        - upgrade_type: tcp
        use_remote_address: true
    transport_socket:
      name: envoy.transport_sockets.tls
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
        common_tls_context:
          alpn_protocols:
          - h2
          - http/1.1
          tls_certificate_sds_secret_configs:
          - name: https
            sds_config:
              ads: {}
              resource_api_version: V3
    transport_socket_connect_timeout: 10s
  name: https
  per_connection_buffer_limit_bytes: 65536
  tcp_keepalive:
    keepalive_interval: 15
    keepalive_probes: 9
    keepalive_time: 15
Listener tcp-2222:
  address:
    socket_address:
      address: '::'
      ipv4_compat: true
      port_value: 2222
  filter_chains:
  - filters:
    - name: envoy.filters.network.tcp_proxy
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        cluster: gateways-tcp
        idle_timeout: 0s
        max_connect_attempts: 4
        stat_prefix: tcp
  name: tcp-2222
  per_connection_buffer_limit_bytes: 65536
  tcp_keepalive:
    keepalive_interval: 15
    keepalive_probes: 9
    keepalive_time: 15
RouteConfiguration hosts:
  name: hosts
  request_headers_to_add:
  - header:
      key: x-forwarded-for
      value: '%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%'
  request_headers_to_remove:
  - x-envoy-external-address
  - x-envoy-internal
  virtual_hosts:
  - domains:
    - '*'
    name: warren
    retry_policy:
      host_selection_retry_max_attempts: "4"
      num_retries: 3
      retry_host_predicate:
      - name: envoy.retry_host_predicates.previous_hosts
        typed_config:
          '@type': type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
      retry_on: connect-failure,refused-stream
    routes:
    - match:
        grpc: {}
        prefix: /
      route:
        cluster: gateways-http2
        timeout: 0s
    - match:
        prefix: /
      route:
        cluster: gateways-http1
        timeout: 0s
Secret https:
  name: https
  tls_certificate:
    certificate_chain:
      inline_bytes: Y2VydGlmaWNhdGU=
    private_key:
      inline_bytes: a2V5
