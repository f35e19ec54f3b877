# These are the Grafana dashboards. "go generate ./deploy" turns them into the JSON files in
# deploy/grafana and in the chart. The generator restricts every metric to the chosen job.
#
# A dashboard starts with its stats, which show one number each, and continues with rows of graphs.
# A unit is one of Grafana's unit IDs. The default legend of "sum by (a, b) (...)" is
# "{{a}} {{b}}". "quantiles: HISTOGRAM" graphs the median and the 99th percentile.
#
# Use max for a value that all control planes report alike, and sum for other values.

- name: traffic
  title: Traffic and errors
  stats:
    - title: Gateways
      unit: short
      description: Those that are registered with a control plane.
      queries:
        - expr: max(warren_controlplane_gateways)
    - title: Open connections
      unit: short
      description: TCP connections and running HTTP requests.
      queries:
        - expr: sum(warren_gateway_connections{protocol!="mesh"})
    - title: HTTP requests
      unit: ops
      description: Those that passed the access check.
      queries:
        - expr: sum(rate(warren_gateway_accepted_total{protocol="http"}[$__rate_interval]))
    - title: Next certificate expires in
      unit: s
      description: The first of the HTTPS certificate, the one for pods' agents, and the CA. Automatic ones are not among them.
      queries:
        - expr: min(warren_controlplane_certificate_expiry_timestamp_seconds > 0) - time()
  rows:
    - title: Traffic
      graphs:
        - title: New connections and requests
          unit: ops
          description: mesh is what another gateway passed on, and has counted too.
          queries:
            - expr: sum by (protocol) (rate(warren_gateway_accepted_total[$__rate_interval]))
        - title: Open connections, by protocol
          unit: short
          description: A WebSocket is a running HTTP request.
          queries:
            - expr: sum by (protocol) (warren_gateway_connections)
        - title: Through the tunnels
          unit: Bps
          description: The services' own bytes, without framing or TLS.
          queries:
            - expr: sum(rate(warren_gateway_tunnel_sent_bytes_total[$__rate_interval]))
              legend: to agents
            - expr: sum(rate(warren_gateway_tunnel_received_bytes_total[$__rate_interval]))
              legend: from agents
        - title: Time to an HTTP response
          unit: s
          description: Until its header. This includes the app's time, and any wake.
          quantiles: warren_gateway_http_response_seconds
    - title: Errors
      graphs:
        - title: HTTP responses
          unit: ops
          description: The apps' own errors are among these. Warren's are the refusals.
          queries:
            - expr: sum by (code) (rate(warren_gateway_http_responses_total[$__rate_interval]))
        - title: Refusals
          unit: ops
          description: The reason is also in the Warren-Error header and the access log. It is empty while there are none.
          queries:
            - expr: sum by (reason) (rate(warren_gateway_refusals_total[$__rate_interval])) > 0
        - title: Looking for an agent
          unit: ops
          description: Both are usual for a moment when agents move, or a workload wakes.
          queries:
            - expr: sum(rate(warren_gateway_held_total[$__rate_interval]))
              legend: had to wait
            - expr: sum(rate(warren_gateway_mesh_misses_total[$__rate_interval]))
              legend: missed at another gateway
        - title: Automatic certificates
          unit: short
          description: Hosts, with --acme-email. The server's log says why one is failing.
          queries:
            - expr: max by (state) (warren_controlplane_acme_hosts)
    - title: Processes
      graphs:
        - title: Processor
          unit: percentunit
          description: 100% is one core.
          queries:
            - expr: sum by (component, instance) (rate(process_cpu_seconds_total[$__rate_interval]))
        - title: Memory
          unit: bytes
          description: The resident set.
          queries:
            - expr: sum by (component, instance) (process_resident_memory_bytes)
        - title: File descriptors
          unit: percentunit
          description: Of each process's limit. A gateway needs one for each connection.
          queries:
            - expr: max by (component, instance) (process_open_fds / process_max_fds)
        - title: Versions
          unit: short
          description: Processes of each build.
          queries:
            - expr: count by (component, version) (warren_build_info)

- name: agents
  title: Agents
  stats:
    - title: RDEAgents
      unit: short
      description: In any phase.
      queries:
        - expr: max(sum by (instance) (warren_controlplane_workloads))
    - title: Ready
      unit: short
      description: RDEAgents whose agent is connected.
      queries:
        - expr: max(warren_controlplane_workloads{phase="Ready"})
    - title: Failed
      unit: short
      description: warren describe NAME says why.
      queries:
        - expr: max(warren_controlplane_workloads{phase="Failed"})
    - title: Free TCP ports
      unit: short
      description: Each public TCP service takes one.
      queries:
        - expr: max(warren_controlplane_tcp_ports{state="free"})
  rows:
    - title: As the servers see them
      graphs:
        - title: RDEAgents, by phase
          unit: short
          description: As in their status.
          queries:
            - expr: max by (phase) (warren_controlplane_workloads)
        - title: Sessions, by gateway
          unit: short
          description: "A gateway that has just started has few: agents stay where they are."
          queries:
            - expr: sum by (instance) (warren_gateway_agents)
        - title: Sessions, by transport
          unit: short
          description: By default, agents move to QUIC when the gateway is distant.
          queries:
            - expr: sum by (transport) (warren_gateway_agents)
        - title: New sessions
          unit: ops
          description: Agents connect when they start, and when they lose a gateway.
          queries:
            - expr: sum by (transport) (rate(warren_gateway_agent_connects_total[$__rate_interval]))
        - title: Agents turned away
          unit: ops
          description: agent_token is usually an agent that has outlived its RDEAgent.
          queries:
            - expr: sum by (reason) (rate(warren_gateway_refusals_total{reason=~"agent_token|agent_limit|other_workload|not_websocket"}[$__rate_interval]))
        - title: TCP ports
          unit: short
          description: The range of --tcp-ports.
          queries:
            - expr: max by (state) (warren_controlplane_tcp_ports)
    - title: The operator, on Kubernetes
      graphs:
        - title: Reconciliations
          unit: ops
          description: One is requeued while a pod starts, or has a problem.
          queries:
            - expr: sum by (controller, outcome) (rate(warren_operator_reconciles_total[$__rate_interval]))
        - title: Time for a reconciliation
          unit: s
          description: Most of it is the API server's.
          quantiles: warren_operator_reconcile_seconds
    - title: Agents that are scraped, with --metrics-listen
      graphs:
        - title: Scraped agents
          unit: short
          description: An agent that runs a command stays connected while that sleeps.
          queries:
            - expr: sum(max by (instance) (warren_agent_sessions > bool 0))
              legend: connected
            - expr: sum(warren_agent_asleep)
              legend: asleep
        - title: Attempts to connect
          unit: ops
          description: The agent's log has the reason for a failure.
          queries:
            - expr: sum by (outcome) (rate(warren_agent_connects_total[$__rate_interval]))
        - title: Their services
          unit: short
          description: One is down while nothing listens on its port.
          queries:
            - expr: sum by (state) (warren_agent_services)
        - title: Their streams
          unit: ops
          description: One is refused if its service is down, or not in --allow-ports.
          queries:
            - expr: sum by (outcome) (rate(warren_agent_streams_total[$__rate_interval]))
        - title: Their open connections
          unit: short
          description: The ten agents with the most.
          queries:
            - expr: topk(10, warren_agent_connections)
              legend: "{{instance}}"
        - title: Their traffic
          unit: Bps
          description: The ten busiest agents, in both directions.
          queries:
            - expr: topk(10, rate(warren_agent_tunnel_sent_bytes_total[$__rate_interval]) + rate(warren_agent_tunnel_received_bytes_total[$__rate_interval]))
              legend: "{{instance}}"

- name: xds
  title: xDS
  stats:
    - title: Proxies
      unit: short
      description: Gateways and Envoys that follow a control plane.
      queries:
        - expr: sum(warren_xds_streams)
    - title: Out of sync
      unit: short
      description: warren describe gateways names them.
      queries:
        - expr: sum(warren_xds_streams_out_of_sync)
    - title: Gateways with no control plane
      unit: short
      description: They serve from their last configuration.
      queries:
        - expr: sum(1 - warren_gateway_control_plane_connected)
  rows:
    - title: Pushes
      graphs:
        - title: Responses
          unit: ops
          description: A proxy that rejects one keeps what it had.
          queries:
            - expr: sum(rate(warren_xds_push_seconds_count[$__rate_interval]))
              legend: answered
            - expr: sum(rate(warren_xds_rejections_total[$__rate_interval]))
              legend: rejected
        - title: Time to apply a change
          unit: s
          description: Until the proxy has answered.
          quantiles: warren_xds_push_seconds
        - title: Configuration sent
          unit: Bps
          description: A proxy that connects gets all of it.
          queries:
            - expr: sum by (instance) (rate(warren_xds_sent_bytes_total[$__rate_interval]))
    - title: Replicas
      graphs:
        - title: Proxies, by control plane
          unit: short
          description: A replica that has lost etcd turns its proxies away.
          queries:
            - expr: sum by (instance) (warren_xds_streams)
        - title: Behind
          unit: short
          description: Either should pass within seconds.
          queries:
            - expr: sum(warren_xds_streams_out_of_sync)
              legend: proxies
            - expr: max(warren_controlplane_stale_statuses)
              legend: RDEAgents' statuses

- name: sleep
  title: Sleep and wake
  stats:
    - title: Hours saved by RDEAgents
      unit: short
      description: Hours that they spent asleep or suspended in the chosen time, summed.
      queries:
        - expr: sum(increase(warren_controlplane_asleep_seconds_total[$__range])) / 3600
    - title: Hours saved by Services
      unit: short
      description: Hours that their workloads spent at zero in the chosen time, summed. Each counts once, whatever its replicas.
      queries:
        - expr: sum(increase(warren_service_scaler_asleep_seconds_total[$__range])) / 3600
    - title: Share asleep
      unit: percentunit
      description: RDEAgents that are asleep or suspended now.
      queries:
        - expr: max(warren_controlplane_workloads_asleep) / max(sum by (instance) (warren_controlplane_workloads))
    - title: Wakes
      unit: short
      description: Of RDEAgents, in the chosen time.
      queries:
        - expr: round(sum(increase(warren_controlplane_sleep_transitions_total{step="waking"}[$__range])))
  rows:
    - title: RDEAgents
      graphs:
        - title: Asleep and awake
          unit: short
          description: The phases that sleep moves between.
          queries:
            - expr: max by (phase) (warren_controlplane_workloads{phase=~"Ready|Sleeping|Waking|Suspended"})
        - title: Steps
          unit: ops
          description: A sleep is cancelled by a connection that comes as it is announced. A dry run spares.
          queries:
            - expr: sum by (step) (rate(warren_controlplane_sleep_transitions_total[$__rate_interval]))
        - title: Time to wake
          unit: s
          description: Until the command had been started, or the pod's agent had connected.
          quantiles: warren_controlplane_wake_seconds
        - title: Time that users waited
          unit: s
          description: Until the service was up.
          quantiles: warren_gateway_wake_wait_seconds
        - title: Waiting for a wake
          unit: short
          description: Connections and requests that gateways hold.
          queries:
            - expr: sum(warren_gateway_waiting)
              legend: waiting
        - title: Users who were not served
          unit: ops
          description: warren describe NAME says why a wake failed.
          queries:
            - expr: sum by (reason) (rate(warren_gateway_refusals_total{reason=~"wake_failed|wake_timeout|wake_limit"}[$__rate_interval]))
    - title: Annotated Services
      graphs:
        - title: Services' workloads
          unit: short
          description: Deployments and StatefulSets.
          queries:
            - expr: sum by (phase) (warren_service_scaler_workloads)
        - title: Services' steps
          unit: ops
          description: A sleep is cancelled if any node has seen traffic.
          queries:
            - expr: sum by (step) (rate(warren_service_scaler_transitions_total[$__rate_interval]))
        - title: Time to wake a Service
          unit: s
          description: Until a pod was ready.
          quantiles: warren_service_scaler_wake_seconds
        - title: The scaler's failures
          unit: ops
          description: The Service has an Event for a wake that timed out.
          queries:
            - expr: sum(rate(warren_service_scaler_wake_timeouts_total[$__rate_interval]))
              legend: wake timed out
            - expr: sum(rate(warren_service_scaler_failures_total[$__rate_interval]))
              legend: could not scale

- name: coordination
  title: Coordination and eBPF
  stats:
    - title: Leaders
      unit: short
      description: There should be one.
      queries:
        - expr: sum(warren_controlplane_leader)
    - title: Control planes with etcd
      unit: short
      description: The others serve nothing.
      queries:
        - expr: sum(warren_controlplane_etcd_connected)
    - title: Nodes with etcd
      unit: short
      description: Daemons that follow the service list.
      queries:
        - expr: sum(warren_node_etcd_connected)
    - title: Services kept awake
      unit: bool
      description: True while a node's daemon is silent, or misses traffic.
      queries:
        - expr: max(warren_service_scaler_sleep_blocked)
  rows:
    - title: The leader and etcd
      graphs:
        - title: Who leads
          unit: short
          description: Where there is no control plane, a node daemon scales Services.
          queries:
            - expr: warren_controlplane_leader
              legend: "{{instance}}"
            - expr: warren_service_scaler_leader
              legend: "{{instance}}, Services"
        - title: Elections and failures
          unit: ops
          description: An upgrade takes one or two elections. The leader's log explains a failure.
          queries:
            - expr: sum(rate(warren_controlplane_leader_terms_total[$__rate_interval]))
              legend: elections
            - expr: sum(rate(warren_controlplane_leader_failures_total[$__rate_interval]))
              legend: failures
        - title: etcd's database
          unit: bytes
          description: At its quota, etcd refuses writes.
          queries:
            - expr: max(warren_controlplane_etcd_size_bytes)
              legend: size
            - expr: max(warren_controlplane_etcd_quota_bytes)
              legend: quota
        - title: etcd's disk
          unit: s
          description: Time to sync its log, in warrend etcd. A slow disk delays every change and wake.
          quantiles: etcd_disk_wal_fsync_duration_seconds
    - title: Node daemons
      graphs:
        - title: Services watched
          unit: short
          description: All nodes should watch the same number.
          queries:
            - expr: min(warren_node_services)
              legend: fewest
            - expr: max(warren_node_services)
              legend: most
        - title: Nodes in trouble
          unit: short
          description: Either keeps every Service awake.
          queries:
            - expr: sum(warren_node_blind)
              legend: missing traffic
            - expr: sum(1 - warren_node_etcd_connected)
              legend: without etcd
        - title: Writes to etcd
          unit: ops
          description: Of all nodes.
          queries:
            - expr: sum by (kind) (rate(warren_node_pushed_total[$__rate_interval]))
        - title: Held packets
          unit: ops
          description: A repeated one is a client's retransmission. Those that are lost or over the limit are dropped.
          queries:
            - expr: sum by (outcome) (rate(warren_node_held_packets_total[$__rate_interval]))
            - expr: sum(rate(warren_node_lost_packets_total[$__rate_interval]))
              legend: lost
        - title: Time held
          unit: s
          description: Of the packets that were released.
          quantiles: warren_node_hold_seconds
        - title: Memory for held packets
          unit: bytes
          description: On the node with the most.
          queries:
            - expr: max(warren_node_held_bytes)
              legend: held

- name: core
  title: Core
  stats:
    - title: API requests
      unit: ops
      description: From the CLI, the console and other clients.
      queries:
        - expr: sum(rate(warren_core_requests_total[$__rate_interval]))
    - title: Server errors
      unit: percentunit
      description: The share of answers with a status from 500.
      queries:
        - expr: sum(rate(warren_core_requests_total{code="5xx"}[$__rate_interval])) / sum(rate(warren_core_requests_total[$__rate_interval]))
    - title: Providers ready
      unit: short
      description: Registered ones, without the built-in.
      queries:
        - expr: min(warren_core_providers{state="ready"})
    - title: Providers failing
      unit: short
      description: warren get providers says why.
      queries:
        - expr: max(warren_core_providers{state="failing"})
  rows:
    - title: The API
      graphs:
        - title: Requests, by method
          unit: ops
          description: These include the requests for providers.
          queries:
            - expr: sum by (method) (rate(warren_core_requests_total[$__rate_interval]))
        - title: Requests, by status
          unit: ops
          description: 503 means that the store or a provider is away.
          queries:
            - expr: sum by (code) (rate(warren_core_requests_total[$__rate_interval]))
        - title: Time to answer
          unit: s
          description: A write waits up to 2 s for the gateways to have it.
          quantiles: warren_core_request_seconds
    - title: Operations and queues
      graphs:
        - title: Operations
          unit: ops
          description: One fails if its controller refuses it, or after too many attempts.
          queries:
            - expr: sum by (provider, outcome) (rate(warren_core_operations_total[$__rate_interval]))
            - expr: sum by (provider) (rate(warren_core_operation_retries_total[$__rate_interval]))
              legend: "{{provider}} retried"
        - title: Time for an operation
          unit: s
          description: From its request to its end.
          quantiles: warren_core_operation_seconds
        - title: Notifications
          unit: ops
          description: Changes for the controllers that subscribe.
          queries:
            - expr: sum by (outcome) (rate(warren_core_notifications_total[$__rate_interval]))
        - title: In the queues
          unit: short
          description: dead has the jobs whose deliveries are used up. other has teams, SSH keys and logins.
          queries:
            - expr: max by (provider, queue) (warren_core_queue_items)
        - title: Overdue
          unit: s
          description: How long the first record has waited for a worker.
          queries:
            - expr: max by (provider, queue) (warren_core_queue_overdue_seconds{queue!="dead"})
        - title: Controllers that answer
          unit: short
          description: Replicas of each provider.
          queries:
            - expr: sum by (provider) (warren_core_controller_up)
    - title: Sidecars and signing in
      graphs:
        - title: Controllers' calls
          unit: ops
          description: To their sidecars' store, queue and resources.
          queries:
            - expr: sum by (grpc_service, outcome) (rate(warren_core_sidecar_calls_total[$__rate_interval]))
        - title: Signing in
          unit: ops
          description: The audit log says who was refused, and why.
          queries:
            - expr: sum by (with) (rate(warren_signin_logins_total[$__rate_interval]))
              legend: with {{with}}
            - expr: sum(rate(warren_signin_refusals_total[$__rate_interval]))
              legend: refused
            - expr: sum(rate(warren_signin_errors_total[$__rate_interval]))
              legend: errors
        - title: Logins refreshed
          unit: ops
          description: Logins end once the identity provider has failed for 12 hours.
          queries:
            - expr: sum by (outcome) (rate(warren_signin_refreshes_total[$__rate_interval]))
