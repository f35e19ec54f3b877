Cluster gateways:
  eds_cluster_config:
    eds_config:
      ads: {}
      resource_api_version: V3
  name: gateways
  type: EDS
Cluster user-alice-studio:
  eds_cluster_config:
    eds_config:
      ads: {}
      resource_api_version: V3
  metadata:
    typed_filter_metadata:
      warren:
        '@type': type.googleapis.com/warren.gateway.v1.Workload
        name: studio
        namespace: default
        owner: alice
        services:
        - access: ACCESS_PUBLIC
          name: ssh
          port: 22
          protocol: PROTOCOL_TCP
        - access: ACCESS_OWNER
          name: web
          port: 3000
          protocol: PROTOCOL_HTTP
        token_hashes:
        - aGFzaA==
        uid: uid-studio
  name: user-alice-studio
  type: EDS
ClusterLoadAssignment gateways:
  cluster_name: gateways
  endpoints:
  - lb_endpoints:
    - endpoint:
        address:
          socket_address:
            address: 192.0.2.1
            port_value: 15443
      metadata:
        typed_filter_metadata:
          warren:
            '@type': type.googleapis.com/warren.gateway.v1.Peer
            gateway_id: a
    - endpoint:
        address:
          socket_address:
            address: 2001:db8::2
            port_value: 15443
      metadata:
        typed_filter_metadata:
          warren:
            '@type': type.googleapis.com/warren.gateway.v1.Peer
            gateway_id: b
ClusterLoadAssignment user-alice-studio:
  cluster_name: user-alice-studio
  endpoints:
  - lb_endpoints:
    - endpoint:
        address:
          socket_address:
            address: 2001:db8::2
            port_value: 15443
      metadata:
        typed_filter_metadata:
          warren:
            '@type': type.googleapis.com/warren.gateway.v1.Peer
            gateway_id: b
            session_id: s2
  - lb_endpoints:
    - endpoint:
        address:
          socket_address:
            address: 192.0.2.1
            port_value: 15443
      metadata:
        typed_filter_metadata:
          warren:
            '@type': type.googleapis.com/warren.gateway.v1.Peer
            gateway_id: a
            session_id: s1
    priority: 1
Listener http:
  address:
    socket_address:
      address: 0.0.0.0
      port_value: 8080
  filter_chains:
  - filters:
    - name: envoy.filters.network.http_connection_manager
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
        http_filters:
        - name: envoy.filters.http.router
          typed_config:
            '@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
        rds:
          config_source:
            ads: {}
            resource_api_version: V3
          route_config_name: hosts
        stat_prefix: http
        stream_idle_timeout: 0s
        strip_trailing_host_dot: true
        upgrade_configs:
        - upgrade_type: websocket
  name: http
Listener https:
  address:
    socket_address:
      address: 0.0.0.0
      port_value: 8443
  filter_chains:
  - filters:
    - name: envoy.filters.network.http_connection_manager
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
        http_filters:
        - name: envoy.filters.http.router
          typed_config:
            '@type': type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
        rds:
          config_source:
            ads: {}
            resource_api_version: V3
          route_config_name: hosts
        stat_prefix: https
        stream_idle_timeout: 0s
        strip_trailing_host_dot: true
        upgrade_configs:
        - upgrade_type: websocket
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
  name: https
Listener quic:
  address:
    socket_address:
      address: 0.0.0.0
      port_value: 8443
      protocol: UDP
  filter_chains:
  - metadata:
      typed_filter_metadata:
        warren:
          '@type': type.googleapis.com/warren.gateway.v1.Target
          agents: true
    transport_socket:
      name: envoy.transport_sockets.quic
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.transport_sockets.quic.v3.QuicDownstreamTransport
        downstream_tls_context:
          common_tls_context:
            tls_certificate_sds_secret_configs:
            - name: https
              sds_config:
                ads: {}
                resource_api_version: V3
  name: quic
Listener tcp-2222:
  address:
    socket_address:
      address: 0.0.0.0
      port_value: 2222
  filter_chains:
  - filters:
    - name: envoy.filters.network.tcp_proxy
      typed_config:
        '@type': type.googleapis.com/envoy.extensions.filters.network.tcp_proxy.v3.TcpProxy
        cluster: user-alice-studio
        idle_timeout: 0s
        stat_prefix: tcp
    metadata:
      typed_filter_metadata:
        warren:
          '@type': type.googleapis.com/warren.gateway.v1.Target
          service: ssh
  name: tcp-2222
Listener udp-2053:
  address:
    socket_address:
      address: 0.0.0.0
      port_value: 2053
      protocol: UDP
  listener_filters:
  - name: envoy.filters.udp_listener.udp_proxy
    typed_config:
      '@type': type.googleapis.com/envoy.extensions.filters.udp.udp_proxy.v3.UdpProxyConfig
      matcher:
        on_no_match:
          action:
            name: route
            typed_config:
              '@type': type.googleapis.com/envoy.extensions.filters.udp.udp_proxy.v3.Route
              cluster: user-alice-studio
      stat_prefix: udp
  metadata:
    typed_filter_metadata:
      warren:
        '@type': type.googleapis.com/warren.gateway.v1.Target
        service: dns
  name: udp-2053
RouteConfiguration hosts:
  ignore_port_in_host_matching: true
  name: hosts
  vhds:
    config_source:
      ads: {}
      resource_api_version: V3
Secret https:
  name: https
  tls_certificate:
    certificate_chain:
      inline_bytes: Y2VydGlmaWNhdGU=
    private_key:
      inline_bytes: a2V5
Secret quic-reset-key:
  generic_secret:
    secret:
      inline_bytes: BwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwc=
  name: quic-reset-key
Secret user-tokens:
  generic_secret:
    secret:
      inline_bytes: GgkKBWFsaWNlEAEaBwoDYm9iEAIaCQoFY2Fyb2wQAw==
  name: user-tokens
VirtualHost hosts/unknown:
  domains:
  - '*.dev.example.com'
  name: hosts/unknown
  routes:
  - direct_response:
      status: 404
    match:
      prefix: /
VirtualHost hosts/warren:
  domains:
  - '*'
  - warren.dev.example.com
  name: hosts/warren
  routes:
  - match:
      path: /ws
    metadata:
      typed_filter_metadata:
        warren:
          '@type': type.googleapis.com/warren.gateway.v1.Target
          agents: true
    route:
      cluster: gateways
      timeout: 0s
  - match:
      prefix: /
    route:
      cluster: control-plane
      timeout: 0s
VirtualHost hosts/web.user-alice-studio:
  domains:
  - web.user-alice-studio.dev.example.com
  - web--user-alice-studio.dev.example.com
  name: hosts/web.user-alice-studio
  routes:
  - match:
      prefix: /
    metadata:
      typed_filter_metadata:
        warren:
          '@type': type.googleapis.com/warren.gateway.v1.Target
          service: web
    route:
      cluster: user-alice-studio
      timeout: 0s
