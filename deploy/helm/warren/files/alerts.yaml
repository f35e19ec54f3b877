# Copied from deploy/prometheus by "go generate ./deploy". DO NOT EDIT.
# Every rule keeps the label job, which names the installation. A critical alert means
# that users are not being served, or that no change and no wake can happen.
groups:
  - name: warren-processes
    rules:
      - alert: WarrenDown
        expr: max by (job) (up{job=~"warren(/.+)?", component!="agent"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server of {{ $labels.job }} answers Prometheus.
          description: >-
            Try a service's address. If that works, the fault is on the way to the admin port: check --admin-bind, or the
            chart's networkPolicy.adminFrom. If not, read the server's log, which names a full disk or damaged data.

      - alert: WarrenProcessDown
        expr: up{job=~"warren(/.+)?", component!="agent"} == 0 and on (job) up{component!="agent"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.component }} at {{ $labels.instance }} does not answer Prometheus.
          description: >-
            Its replicas, if it has any, are doing its work. Read its last log (kubectl logs --previous), and look for a
            kill for lack of memory.

      - alert: WarrenAuditLogFailing
        expr: increase(warren_log_audit_diverted_total[15m]) + increase(warren_log_audit_lost_total[15m]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The audit log of {{ $labels.instance }} is not being written.
          description: >-
            Its records go to the main log, with log=audit, which also names the cause; most often the disk is full.
            warren_log_audit_lost_total counts those that the main log did not take either.

      - alert: WarrenFileDescriptorsRunningOut
        expr: process_open_fds / process_max_fds > 0.8 and on (job, instance) warren_build_info
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors.'
          description: >-
            At the limit it accepts no connection. A gateway needs one descriptor for each, so raise the hard limit
            (LimitNOFILE with systemd) or add gateways. The access log shows whether one client holds most of them.

  - name: warren-gateways
    rules:
      - alert: WarrenNoGateway
        expr: max by (job) (warren_controlplane_gateways and on (job, instance) warren_controlplane_etcd_connected == 1) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway of {{ $labels.job }} is registered.
          description: >-
            If none is running, nobody reaches a workload or the API. If some are, their logs say why they cannot join:
            usually the join token, or the way to the control planes' port 18000.

      - alert: WarrenGatewayWithoutControlPlane
        expr: warren_gateway_control_plane_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The gateway at {{ $labels.instance }} has no control plane.
          description: >-
            It serves from its last configuration, so changes and revocations do not reach it, and it cannot wake a
            workload. Its log has the reason. Do not restart it: a new gateway stays unready until it has a control plane.

      - alert: WarrenTunnelsBreaking
        expr: |-
          sum by (job) (rate(warren_gateway_refusals_total{reason="tunnel_lost"}[5m]))
            > 0.01 + 0.05 * sum by (job) (rate(warren_gateway_accepted_total{protocol!="mesh"}[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the requests to {{ $labels.job }} get no answer, because their tunnel broke.
          description: >-
            Look for "agent disconnected" in the gateways' logs. If it is one workload, the fault is in its network. If it
            is many, look for gateways that restart, and for a load balancer that limits a connection's age.

      - alert: WarrenAgentsReconnecting
        expr: |-
          sum by (job) (increase(warren_gateway_agent_connects_total[10m]))
            > 20 + 3 * sum by (job) (warren_gateway_agents)
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Agents of {{ $labels.job }} keep reconnecting, {{ $value | humanize }} times in ten minutes.
          description: >-
            Each time cuts their users' SSH sessions. "agent disconnected" in the gateways' logs names the workloads and the
            reasons. Check what lies between: a proxy may limit a WebSocket's age, or a balancer move UDP flows.

      - alert: WarrenGatewaysCannotReachEachOther
        expr: rate(warren_gateway_mesh_misses_total[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The gateway at {{ $labels.instance }} keeps missing agents at other gateways.
          description: >-
            It stays ready, but may reach only the agents that it holds itself. Check that it can connect to the others'
            mesh port, 15443, at the addresses in their --mesh-advertise.

      - alert: WarrenGatewayAtLimit
        expr: sum by (job, reason) (rate(warren_gateway_refusals_total{reason=~"workload_limit|handshake_limit|wake_limit|descriptor_limit"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Gateways of {{ $labels.job }} turn users away with {{ $labels.reason }}.
          description: >-
            For workload_limit and wake_limit, the access log names the workload and its clients; raise --max-connections if
            the load is wanted. handshake_limit means too little processor time for TLS, so add gateways.

  - name: warren-control-plane
    rules:
      - alert: WarrenNoLeader
        # A control plane that is down, or has never reached etcd, lacks this metric. The gateways'
        # metric covers that case.
        expr: |-
          max by (job) (warren_controlplane_leader) == 0
            or (max by (job) (warren_gateway_control_plane_connected) == 0 unless on (job) warren_controlplane_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No control plane of {{ $labels.job }} leads.
          description: >-
            Running workloads are served, but nothing wakes, and no status, port or pod changes. An election needs etcd, so
            look at that first. Then see whether the control planes run, and what their logs say.

      - alert: WarrenLeaderKeepsChanging
        expr: sum by (job) (increase(warren_controlplane_leader_terms_total[15m])) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} has had {{ $value | humanize }} elections in 15 minutes.'
          description: >-
            Each delays wakes and status. "resigning as leader" in the control planes' logs has the cause, such as the
            Kubernetes API being away. Without that line the lease ran out: check etcd's disk, and the replicas' CPU limits.

      - alert: WarrenLeaderFailing
        expr: sum by (job) (rate(warren_controlplane_leader_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A task of the leader of {{ $labels.job }} keeps failing.
          description: >-
            The warnings in the leader's log name it. On Kubernetes the usual cause is a missing Role or CRD, so apply
            those of this version again.

      - alert: WarrenEtcdUnreachable
        expr: warren_controlplane_etcd_connected == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The control plane at {{ $labels.instance }} has lost etcd.
          description: >-
            It turns gateways away to the other replicas. Its log has the error. If all replicas say this, check that most
            of etcd's members run and have room on their disks.

      - alert: WarrenEtcdNearlyFull
        expr: max by (job) (warren_controlplane_etcd_size_bytes / (warren_controlplane_etcd_quota_bytes > 0)) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The etcd of {{ $labels.job }} is at {{ $value | humanizePercentage }} of its quota.
          description: >-
            At the quota it refuses every write. Warren's own etcd gives free space back when it starts, so restart it, one
            member at a time. An external one needs --auto-compaction-retention, and then etcdctl defrag.

      - alert: WarrenCertificateExpiring
        expr: min by (job, certificate) (warren_controlplane_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} certificate of {{ $labels.job }} has {{ $value | humanizeDuration }} left.
          description: >-
            Once it has expired, agents and browsers refuse to connect. Renew the files of --tls-cert, or the chart's TLS
            Secret; Warren loads them without a restart. If Warren renews this one itself, its log says why it cannot.

      - alert: WarrenAutomaticCertificatesFailing
        expr: max by (job) (warren_controlplane_acme_hosts{state="failing"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} hosts of {{ $labels.job }} cannot get or renew their certificate.'
          description: >-
            Browsers warn of a host that has none, or whose last has expired. The server's log has each host and the CA's
            answer. Check that the host's name leads to this machine's port 443, and the CA's rate limits.

      - alert: WarrenPortsRunningOut
        expr: |-
          max by (job) (warren_controlplane_tcp_ports{state="used"})
            / max by (job) (sum by (job, instance) (warren_controlplane_tcp_ports)) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} has given out {{ $value | humanizePercentage }} of its TCP ports.'
          description: >-
            When none is left, new public TCP services get no address. Widen --tcp-ports (the chart's tcpPorts) and your
            firewall, or give services "access: owner", which needs no port.

      - alert: WarrenStatusBehind
        expr: max by (job) (warren_controlplane_stale_statuses) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} RDEAgents of {{ $labels.job }} have a status that is behind their spec.'
          description: >-
            Their new TCP services have no port yet. The leader's log says why it cannot write a status: on Kubernetes, an
            admission webhook or an outdated CRD may refuse it.

      - alert: WarrenProxyOutOfSync
        expr: sum by (job) (warren_xds_streams_out_of_sync) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} proxies of {{ $labels.job }} are behind, or have rejected their configuration.'
          description: >-
            They keep what they had, so changes and revocations may not hold there. "warren describe gateways" names them,
            with what they rejected. An Envoy does so for a port that it cannot listen on.

      - alert: WarrenOperatorFailing
        expr: sum by (job, controller) (rate(warren_operator_reconciles_total{outcome="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The operator of {{ $labels.job }} keeps failing at {{ $labels.controller }}.
          description: >-
            Pods or the public Service's ports do not follow their RDEAgents. The leader's log has each error. Check the
            Kubernetes API server, and admission webhooks that do not answer.

  - name: warren-core
    rules:
      - alert: WarrenAPIErrors
        expr: |-
          sum by (job) (rate(warren_core_requests_total{code="5xx"}[5m]))
            > 0.01 + 0.05 * sum by (job) (rate(warren_core_requests_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the API requests of {{ $labels.job }} fail.
          description: >-
            Run "warren get" and "warren get providers": a 503 says whether the store or a provider is away. The cause of
            a 500 is in the control planes' logs.

      - alert: WarrenProviderDown
        expr: max by (job) (warren_core_providers{state="failing"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} providers of {{ $labels.job }} are not working.'
          description: >-
            Their resources cannot be changed, and their notifications wait. "warren get providers" says whether the
            sidecar or its controller does not answer.

      - alert: WarrenQueueStuck
        expr: max by (job, provider, queue) (warren_core_queue_overdue_seconds{queue=~"operations|events|inboxes|other"}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.queue }} queue of {{ $labels.provider }} has waited {{ $value | humanizeDuration }} for a worker.
          description: >-
            Operations wait while the controller is down or all 64 workers of each replica are busy; add replicas for the
            latter. Events wait for a control plane to reach the sidecar, and inboxes for the controller that subscribes.

      - alert: WarrenSignInFailing
        expr: |-
          sum by (job) (increase(warren_signin_errors_total[30m]))
            + sum by (job) (increase(warren_signin_refreshes_total{outcome="failed"}[30m])) > 2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job }} cannot sign people in, or refresh their logins.'
          description: >-
            Logins end once the identity provider has not answered for 12 hours. The control planes' logs have its error.
            Check that they reach it, and that the client's secret has not expired.

  - name: warren-sleep
    rules:
      - alert: WarrenWakesFailing
        expr: sum by (job) (increase(warren_gateway_refusals_total{reason=~"wake_failed|wake_timeout"}[15m])) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Users of {{ $labels.job }} wait for workloads that do not wake.
          description: >-
            The access log names the workloads, and "warren describe NAME" says what each waits for, such as room on a node
            or its image. If they are only slow, raise --wake-timeout.

      - alert: WarrenServiceWakesTimingOut
        expr: sum by (job) (increase(warren_service_scaler_wake_timeouts_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A Service of {{ $labels.job }} was woken, and no pod became ready in time.
          description: >-
            Its clients are no longer held, and are refused until one is. "kubectl get events -A --field-selector
            reason=WakeTimedOut" names it. Look at why its pods do not start.

      - alert: WarrenNoServiceScaler
        expr: max by (job) (warren_service_scaler_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Nothing in {{ $labels.job }} scales annotated Services.
          description: >-
            Those that sleep cannot wake, unless you scale them up by hand. Look for "coordination error" in the logs of the
            control planes, or of the node daemons where those scale. The scaler needs etcd and its RBAC.

      - alert: WarrenServicesCannotSleep
        expr: max by (job) (warren_service_scaler_sleep_blocked) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No Service of {{ $labels.job }} can sleep, because a node's daemon is silent or misses traffic.
          description: >-
            That node's clients of a sleeping Service may be refused too. An idle Service's SleepBlocked condition names the
            node. Mend its daemon, or label it scale-to-zero/exempt=true if it is to have none.

      - alert: WarrenNodeBlind
        expr: warren_node_blind == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The node daemon at {{ $labels.instance }} misses traffic.
          description: >-
            Its log names the interface that it cannot watch, or the map that is full. If another program has the hook,
            choose a different one with --nic-hook or --pod-hook.

      - alert: WarrenNodeWithoutEtcd
        expr: warren_node_etcd_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The node daemon at {{ $labels.instance }} has lost etcd.
          description: >-
            Its clients cannot wake a Service. Its log has the error. Check that the chart's node.etcdFrom admits the node's
            addresses, including its tunnel's on an overlay network.

      - alert: WarrenNodeDroppingPackets
        expr: |-
          rate(warren_node_lost_packets_total[5m])
            + sum without (outcome) (rate(warren_node_held_packets_total{outcome=~"over_limit|failed"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The node daemon at {{ $labels.instance }} drops packets for sleeping Services.
          description: >-
            TCP clients send theirs again and are only delayed, but datagrams are lost. Look for a client that floods a
            Service while it wakes, and give the daemon more processor time.
