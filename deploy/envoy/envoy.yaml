# Written by "warren envoy-bootstrap". Listeners, routes and clusters come from Warren's control plane.
node:
  id: "envoy"
  cluster: warren
  metadata:
    # The address of the listeners.
    warren.bind: "0.0.0.0"

dynamic_resources:
  ads_config:
    api_type: DELTA_GRPC
    transport_api_version: V3
    set_node_on_first_message_only: true
    grpc_services:
      - envoy_grpc:
          cluster_name: warren-control-plane
          # By default, the pauses between attempts grow to half a minute.
          retry_policy:
            retry_back_off: {base_interval: 0.1s, max_interval: 1s}
  cds_config: {ads: {}, resource_api_version: V3}
  lds_config: {ads: {}, resource_api_version: V3}

static_resources:
  # The control plane's clusters name these two.
  secrets:
    - name: warren-certificate
      tls_certificate:
        certificate_chain: {filename: "/etc/envoy/envoy.crt"}
        private_key: {filename: "/etc/envoy/envoy.key"}
    - name: warren-gateways
      validation_context:
        trusted_ca: {filename: "/etc/envoy/ca.pem"}
        match_typed_subject_alt_names:
          - {san_type: URI, matcher: {exact: "spiffe://warren/gateway"}}

  clusters:
    - name: warren-control-plane
      type: STRICT_DNS
      dns_lookup_family: V4_PREFERRED
      connect_timeout: 2s
      load_assignment:
        cluster_name: warren-control-plane
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: "frp-server-controlplane.kuberde.svc", port_value: 18000}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              connection_keepalive: {interval: 5s, timeout: 10s}
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          common_tls_context:
            tls_params: {tls_minimum_protocol_version: TLSv1_3, tls_maximum_protocol_version: TLSv1_3}
            alpn_protocols: [h2]
            tls_certificate_sds_secret_configs: [{name: warren-certificate}]
            validation_context:
              trusted_ca: {filename: "/etc/envoy/ca.pem"}
              match_typed_subject_alt_names:
                - {san_type: URI, matcher: {exact: "spiffe://warren/control-plane"}}
