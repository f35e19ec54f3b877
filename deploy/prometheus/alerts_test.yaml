# promtool test rules alerts_test.yaml
#
# In each case the job warren has the fault, and warren/ok has something that comes near
# it. Nothing fires at the first time, and at the second only that alert for that job.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: WarrenDown, where an agent does not stand in for a server, nor count as one
    interval: 1m
    input_series:
      - {series: 'up{job="warren", component="server"}', values: 1x9 0x80}
      - {series: 'up{job="warren", component="agent"}', values: 1x90}
      - {series: 'up{job="warren/ok", component="server"}', values: 1x90}
      - {series: 'up{job="warren/ok", component="agent"}', values: 0x90}
      - {series: 'up{job="warrens"}', values: 0x90}
    promql_expr_test:
      - {eval_time: 11m, expr: &firing 'count by (alertname, job) (ALERTS{alertstate="firing"})'}
      - {eval_time: 13m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenDown", job="warren"}', value: 1}]}

  - name: WarrenAuditLogFailing, where dropped lines of other logs are not enough
    interval: 1m
    input_series:
      - {series: 'warren_log_audit_diverted_total{job="warren"}', values: 0x9 1x80}
      - {series: 'warren_log_audit_lost_total{job="warren"}', values: 0x90}
      - {series: 'warren_log_audit_diverted_total{job="warren/ok"}', values: 3x90}
      - {series: 'warren_log_audit_lost_total{job="warren/ok"}', values: 0x90}
      - {series: 'warren_log_dropped_lines_total{job="warren/ok"}', values: 0+5x90}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - {eval_time: 12m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenAuditLogFailing", job="warren"}', value: 1}]}

  - name: WarrenProcessDown, where a restart is not enough
    interval: 1m
    input_series:
      - {series: 'up{job="warren", instance="a"}', values: 1x9 0x80}
      - {series: 'up{job="warren", instance="b"}', values: 1x90}
      - {series: 'up{job="warren/ok", instance="a"}', values: 1x9 0x3 1x76}
      - {series: 'up{job="warren/ok", instance="b"}', values: 1x90}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing}
      - {eval_time: 16m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenProcessDown", job="warren"}', value: 1}]}

  - name: WarrenFileDescriptorsRunningOut, where other programs' are not Warren's business
    interval: 1m
    input_series:
      - {series: 'process_open_fds{job="warren"}', values: 81x90}
      - {series: 'process_max_fds{job="warren"}', values: 100x90}
      - {series: 'warren_build_info{job="warren"}', values: 1x90}
      - {series: 'process_open_fds{job="warren/ok"}', values: 79x90}
      - {series: 'process_max_fds{job="warren/ok"}', values: 100x90}
      - {series: 'warren_build_info{job="warren/ok"}', values: 1x90}
      - {series: 'process_open_fds{job="other"}', values: 99x90}
      - {series: 'process_max_fds{job="other"}', values: 100x90}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenFileDescriptorsRunningOut", job="warren"}', value: 1}]}

  - name: WarrenNoGateway, where one replica that has heard of none is not enough
    interval: 1m
    input_series:
      - {series: 'warren_controlplane_gateways{job="warren"}', values: 2x9 0x80}
      - {series: 'warren_controlplane_etcd_connected{job="warren"}', values: 1x90}
      - {series: 'warren_controlplane_gateways{job="warren/ok", instance="a"}', values: 0x90}
      - {series: 'warren_controlplane_etcd_connected{job="warren/ok", instance="a"}', values: 1x90}
      - {series: 'warren_controlplane_gateways{job="warren/ok", instance="b"}', values: 1x90}
      - {series: 'warren_controlplane_etcd_connected{job="warren/ok", instance="b"}', values: 1x90}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing}
      - {eval_time: 13m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenNoGateway", job="warren"}', value: 1}]}

  - name: WarrenGatewayWithoutControlPlane
    interval: 1m
    input_series:
      - {series: 'warren_gateway_control_plane_connected{job="warren"}', values: 1x9 0x80}
      - {series: 'warren_controlplane_leader{job="warren"}', values: 1x90}
      - {series: 'warren_gateway_control_plane_connected{job="warren/ok"}', values: 1x90}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing}
      - {eval_time: 16m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenGatewayWithoutControlPlane", job="warren"}', value: 1}]}

  - name: WarrenTunnelsBreaking, where forwarded streams do not count twice, and an app that is down is its owner's
    interval: 1m
    input_series:
      - {series: 'warren_gateway_refusals_total{job="warren", reason="tunnel_lost"}', values: 0+60x90}
      - {series: 'warren_gateway_accepted_total{job="warren", protocol="tcp"}', values: 0+1000x90}
      - {series: 'warren_gateway_accepted_total{job="warren", protocol="mesh"}', values: 0+1000x90}
      - {series: 'warren_gateway_refusals_total{job="warren/ok", reason="tunnel_lost"}', values: 0+40x90}
      - {series: 'warren_gateway_refusals_total{job="warren/ok", reason="not_listening"}', values: 0+900x90}
      - {series: 'warren_gateway_accepted_total{job="warren/ok", protocol="tcp"}', values: 0+1000x90}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - {eval_time: 16m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenTunnelsBreaking", job="warren"}', value: 1}]}

  - name: WarrenAgentsReconnecting, where an upgrade moves every agent once
    interval: 1m
    input_series:
      - {series: 'warren_gateway_agent_connects_total{job="warren"}', values: 0+40x90}
      - {series: 'warren_gateway_agents{job="warren"}', values: 100x90}
      - {series: 'warren_gateway_agent_connects_total{job="warren/ok"}', values: 0x9 100x80}
      - {series: 'warren_gateway_agents{job="warren/ok"}', values: 100x90}
    promql_expr_test:
      - {eval_time: 19m, expr: *firing}
      - {eval_time: 32m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenAgentsReconnecting", job="warren"}', value: 1}]}

  - name: WarrenGatewaysCannotReachEachOther
    interval: 1m
    input_series:
      - {series: 'warren_gateway_mesh_misses_total{job="warren"}', values: 0+10x90}
      - {series: 'warren_gateway_mesh_misses_total{job="warren/ok"}', values: 0+5x90}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing}
      - {eval_time: 21m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenGatewaysCannotReachEachOther", job="warren"}', value: 1}]}

  - name: WarrenGatewayAtLimit, where one client's limit is that client's business
    interval: 1m
    input_series:
      - {series: 'warren_gateway_refusals_total{job="warren", reason="workload_limit"}', values: 0+10x90}
      - {series: 'warren_gateway_refusals_total{job="warren/ok", reason="workload_limit"}', values: 0+5x90}
      - {series: 'warren_gateway_refusals_total{job="warren/ok", reason="client_limit"}', values: 0+900x90}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - {eval_time: 16m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenGatewayAtLimit", job="warren"}', value: 1}]}

  - name: WarrenNoLeader
    interval: 1m
    input_series:
      - {series: 'warren_controlplane_leader{job="warren", instance="a"}', values: 1x9 0x80}
      - {series: 'warren_controlplane_leader{job="warren", instance="b"}', values: 0x90}
      - {series: 'warren_controlplane_leader{job="warren/ok", instance="a"}', values: 1x9 0x80}
      - {series: 'warren_controlplane_leader{job="warren/ok", instance="b"}', values: 0x9 1x80}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing}
      - {eval_time: 13m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenNoLeader", job="warren"}', value: 1}]}

  - name: WarrenNoLeader, where no control plane has metrics, or none is scraped
    interval: 1m
    input_series:
      - {series: 'warren_gateway_control_plane_connected{job="warren"}', values: 1x9 0x80}
      - {series: 'warren_gateway_control_plane_connected{job="warren/ok"}', values: 1x90}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing}
      - {eval_time: 13m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenNoLeader", job="warren"}', value: 1}]}

  - name: WarrenLeaderKeepsChanging
    interval: 1m
    input_series:
      - {series: 'warren_controlplane_leader_terms_total{job="warren"}', values: 0+1x90}
      - {series: 'warren_controlplane_leader_terms_total{job="warren/ok"}', values: 1x9 3x80}
    promql_expr_test:
      - {eval_time: 5m, expr: *firing}
      - {eval_time: 20m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenLeaderKeepsChanging", job="warren"}', value: 1}]}

  - name: WarrenLeaderFailing, where one bad minute passes
    interval: 1m
    input_series:
      - {series: 'warren_controlplane_leader_failures_total{job="warren"}', values: 0+1x90}
      - {series: 'warren_controlplane_leader_failures_total{job="warren/ok"}', values: 0 30x89}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing}
      - {eval_time: 17m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenLeaderFailing", job="warren"}', value: 1}]}

  - name: WarrenEtcdUnreachable
    interval: 1m
    input_series:
      - {series: 'warren_controlplane_etcd_connected{job="warren"}', values: 1x9 0x80}
      - {series: 'warren_controlplane_etcd_connected{job="warren/ok"}', values: 1x90}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing}
      - {eval_time: 13m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenEtcdUnreachable", job="warren"}', value: 1}]}

  - name: WarrenEtcdNearlyFull, where an etcd that names no quota is not full
    interval: 1m
    input_series:
      - {series: 'warren_controlplane_etcd_size_bytes{job="warren"}', values: 81x90}
      - {series: 'warren_controlplane_etcd_quota_bytes{job="warren"}', values: 100x90}
      - {series: 'warren_controlplane_etcd_size_bytes{job="warren/ok", instance="a"}', values: 79x90}
      - {series: 'warren_controlplane_etcd_quota_bytes{job="warren/ok", instance="a"}', values: 100x90}
      - {series: 'warren_controlplane_etcd_size_bytes{job="warren/ok", instance="b"}', values: 79x90}
      - {series: 'warren_controlplane_etcd_quota_bytes{job="warren/ok", instance="b"}', values: 0x90}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenEtcdNearlyFull", job="warren"}', value: 1}]}

  - name: WarrenCertificateExpiring
    interval: 1m
    input_series:
      - {series: 'warren_controlplane_certificate_expiry_timestamp_seconds{job="warren", certificate="https"}', values: 1123200x90}
      - {series: 'warren_controlplane_certificate_expiry_timestamp_seconds{job="warren/ok", certificate="https"}', values: 1296000x90}
      - {series: 'warren_controlplane_certificate_expiry_timestamp_seconds{job="warren/ok", certificate="internal"}', values: 0x90}
    promql_expr_test:
      - {eval_time: 59m, expr: *firing}
      - {eval_time: 61m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenCertificateExpiring", job="warren"}', value: 1}]}

  - name: WarrenAutomaticCertificatesFailing, where a CA may be away for a while
    interval: 1m
    input_series:
      - {series: 'warren_controlplane_acme_hosts{job="warren", state="failing"}', values: 1x90}
      - {series: 'warren_controlplane_acme_hosts{job="warren/ok", state="failing"}', values: 1x30 0x59}
      - {series: 'warren_controlplane_acme_hosts{job="warren/ok", state="certified"}', values: 5x90}
    promql_expr_test:
      - {eval_time: 59m, expr: *firing}
      - {eval_time: 61m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenAutomaticCertificatesFailing", job="warren"}', value: 1}]}

  - name: WarrenPortsRunningOut
    interval: 1m
    input_series:
      - {series: 'warren_controlplane_tcp_ports{job="warren", state="used", instance="a"}', values: 91x90}
      - {series: 'warren_controlplane_tcp_ports{job="warren", state="free", instance="a"}', values: 9x90}
      - {series: 'warren_controlplane_tcp_ports{job="warren", state="used", instance="b"}', values: 91x90}
      - {series: 'warren_controlplane_tcp_ports{job="warren", state="free", instance="b"}', values: 9x90}
      - {series: 'warren_controlplane_tcp_ports{job="warren/ok", state="used"}', values: 89x90}
      - {series: 'warren_controlplane_tcp_ports{job="warren/ok", state="free"}', values: 11x90}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing}
      - {eval_time: 16m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenPortsRunningOut", job="warren"}', value: 1}]}

  - name: WarrenStatusBehind
    interval: 1m
    input_series:
      - {series: 'warren_controlplane_stale_statuses{job="warren"}', values: 1x90}
      - {series: 'warren_controlplane_stale_statuses{job="warren/ok"}', values: 500x9 0x80}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing}
      - {eval_time: 16m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenStatusBehind", job="warren"}', value: 1}]}

  - name: WarrenProxyOutOfSync
    interval: 1m
    input_series:
      - {series: 'warren_xds_streams_out_of_sync{job="warren"}', values: 1x90}
      - {series: 'warren_xds_streams_out_of_sync{job="warren/ok"}', values: 1x5 0x84}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenProxyOutOfSync", job="warren"}', value: 1}]}

  - name: WarrenOperatorFailing
    interval: 1m
    input_series:
      - {series: 'warren_operator_reconciles_total{job="warren", controller="workspaces", outcome="error"}', values: 0+1x90}
      - {series: 'warren_operator_reconciles_total{job="warren/ok", controller="workspaces", outcome="requeued"}', values: 0+60x90}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing}
      - {eval_time: 17m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenOperatorFailing", job="warren"}', value: 1}]}

  - name: WarrenAPIErrors, where clients' mistakes are not errors
    interval: 1m
    input_series:
      - {series: 'warren_core_requests_total{job="warren", code="5xx"}', values: 0+60x90}
      - {series: 'warren_core_requests_total{job="warren", code="2xx"}', values: 0+940x90}
      - {series: 'warren_core_requests_total{job="warren/ok", code="5xx"}', values: 0+40x90}
      - {series: 'warren_core_requests_total{job="warren/ok", code="4xx"}', values: 0+960x90}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - {eval_time: 16m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenAPIErrors", job="warren"}', value: 1}]}

  - name: WarrenProviderDown
    interval: 1m
    input_series:
      - {series: 'warren_core_providers{job="warren", state="failing"}', values: 1x90}
      - {series: 'warren_core_providers{job="warren/ok", state="failing"}', values: 0x90}
      - {series: 'warren_core_providers{job="warren/ok", state="ready"}', values: 1x90}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenProviderDown", job="warren"}', value: 1}]}

  - name: WarrenQueueStuck, where a controller's own jobs may wait
    interval: 1m
    input_series:
      - {series: 'warren_core_queue_overdue_seconds{job="warren", provider="Example.Data", queue="operations"}', values: 0+60x90}
      - {series: 'warren_core_queue_overdue_seconds{job="warren/ok", provider="Example.Data", queue="jobs"}', values: 0+60x90}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing}
      - {eval_time: 12m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenQueueStuck", job="warren"}', value: 1}]}

  - name: WarrenSignInFailing, where a login that the provider withdraws is no failure
    interval: 1m
    input_series:
      - {series: 'warren_signin_errors_total{job="warren"}', values: 0x90}
      - {series: 'warren_signin_refreshes_total{job="warren", outcome="failed"}', values: 0+1x90}
      - {series: 'warren_signin_errors_total{job="warren/ok"}', values: 0x9 1x80}
      - {series: 'warren_signin_refreshes_total{job="warren/ok", outcome="failed"}', values: 0x90}
      - {series: 'warren_signin_refreshes_total{job="warren/ok", outcome="withdrawn"}', values: 0+1x90}
    promql_expr_test:
      - {eval_time: 30m, expr: *firing}
      - {eval_time: 40m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenSignInFailing", job="warren"}', value: 1}]}

  - name: WarrenWakesFailing, where the progress page is no failure
    interval: 1m
    input_series:
      - {series: 'warren_gateway_refusals_total{job="warren", reason="wake_timeout"}', values: 0+1x90}
      - {series: 'warren_gateway_refusals_total{job="warren/ok", reason="wake_failed"}', values: 0x9 3x80}
      - {series: 'warren_gateway_refusals_total{job="warren/ok", reason="waking"}', values: 0+60x90}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing}
      - {eval_time: 30m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenWakesFailing", job="warren"}', value: 1}]}

  - name: WarrenServiceWakesTimingOut, where the first one counts
    interval: 1m
    input_series:
      - {series: 'warren_service_scaler_wake_timeouts_total{job="warren"}', values: 0x9 1x80}
      - {series: 'warren_service_scaler_wake_timeouts_total{job="warren/ok"}', values: 4x90}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenServiceWakesTimingOut", job="warren"}', value: 1}]}

  - name: WarrenNoServiceScaler
    interval: 1m
    input_series:
      - {series: 'warren_service_scaler_leader{job="warren"}', values: 1x9 0x80}
      - {series: 'warren_service_scaler_leader{job="warren/ok", instance="a"}', values: 0x90}
      - {series: 'warren_service_scaler_leader{job="warren/ok", instance="b"}', values: 1x90}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing}
      - {eval_time: 16m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenNoServiceScaler", job="warren"}', value: 1}]}

  - name: WarrenServicesCannotSleep, where a node may take its time to start
    interval: 1m
    input_series:
      - {series: 'warren_service_scaler_sleep_blocked{job="warren"}', values: 1x90}
      - {series: 'warren_service_scaler_sleep_blocked{job="warren/ok"}', values: 1x9 0x80}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing}
      - {eval_time: 16m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenServicesCannotSleep", job="warren"}', value: 1}]}

  - name: WarrenNodeBlind
    interval: 1m
    input_series:
      - {series: 'warren_node_blind{job="warren"}', values: 1x90}
      - {series: 'warren_node_blind{job="warren/ok"}', values: 0x90}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - {eval_time: 11m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenNodeBlind", job="warren"}', value: 1}]}

  - name: WarrenNodeWithoutEtcd
    interval: 1m
    input_series:
      - {series: 'warren_node_etcd_connected{job="warren"}', values: 1x9 0x80}
      - {series: 'warren_node_etcd_connected{job="warren/ok"}', values: 1x90}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing}
      - {eval_time: 16m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenNodeWithoutEtcd", job="warren"}', value: 1}]}

  - name: WarrenNodeDroppingPackets, where a retransmission is not a loss
    interval: 1m
    input_series:
      - {series: 'warren_node_lost_packets_total{job="warren"}', values: 0x90}
      - {series: 'warren_node_held_packets_total{job="warren", outcome="over_limit"}', values: 0+1x90}
      - {series: 'warren_node_lost_packets_total{job="warren/ok"}', values: 0x90}
      - {series: 'warren_node_held_packets_total{job="warren/ok", outcome="over_limit"}', values: 0x90}
      - {series: 'warren_node_held_packets_total{job="warren/ok", outcome="repeated"}', values: 0+60x90}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing}
      - {eval_time: 17m, expr: *firing, exp_samples: [{labels: '{alertname="WarrenNodeDroppingPackets", job="warren"}', value: 1}]}
