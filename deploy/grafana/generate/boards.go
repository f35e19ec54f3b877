package main

// What all replicas of the control plane count alike is taken with max, and all else with sum.

var traffic = board{
	name: "traffic", title: "Traffic and errors",
	figures: []panel{
		show("Gateways", count, "Those that are registered with a control plane.", is("", "max(warren_controlplane_gateways)")),
		show("Open connections", count, "TCP connections and running HTTP requests.", is("", `sum(warren_gateway_connections{protocol!="mesh"})`)),
		show("HTTP requests", perSecond, "Those that passed the access check.", is("", sumRate(`warren_gateway_accepted_total{protocol="http"}`))),
		show("Next certificate expires in", seconds, "The first of the HTTPS certificate, the one for pods' agents, and the CA. Automatic ones are not among them.",
			is("", "min(warren_controlplane_certificate_expiry_timestamp_seconds > 0) - time()")),
	},
	rows: []row{
		{"Traffic", []panel{
			show("New connections and requests", perSecond, "mesh is what another gateway passed on, and has counted too.", by("sum", "protocol", rate("warren_gateway_accepted_total"))),
			show("Open connections, by protocol", count, "A WebSocket is a running HTTP request.", by("sum", "protocol", "warren_gateway_connections")),
			show("Through the tunnels", throughput, "The services' own bytes, without framing or TLS.",
				is("to agents", sumRate("warren_gateway_tunnel_sent_bytes_total")), is("from agents", sumRate("warren_gateway_tunnel_received_bytes_total"))),
			show("Time to an HTTP response", seconds, "Until its header. This includes the app's time, and any wake.", quantiles("warren_gateway_http_response_seconds")...),
		}},
		{"Errors", []panel{
			show("HTTP responses", perSecond, "The apps' own errors are among these. Warren's are the refusals.", by("sum", "code", rate("warren_gateway_http_responses_total"))),
			show("Refusals", perSecond, "The reason is also in the Warren-Error header and the access log. It is empty while there are none.",
				by("sum", "reason", rate("warren_gateway_refusals_total")).whenAny()),
			show("Looking for an agent", perSecond, "Both are usual for a moment when agents move, or a workload wakes.",
				is("had to wait", sumRate("warren_gateway_held_total")), is("missed at another gateway", sumRate("warren_gateway_mesh_misses_total"))),
			show("Automatic certificates", count, "Hosts, with --acme-email. The server's log says why one is failing.", by("max", "state", "warren_controlplane_acme_hosts")),
		}},
		{"Processes", []panel{
			show("Processor", ratio, "100% is one core.", by("sum", "component, instance", rate("process_cpu_seconds_total"))),
			show("Memory", size, "The resident set.", by("sum", "component, instance", "process_resident_memory_bytes")),
			show("File descriptors", ratio, "Of each process's limit. A gateway needs one for each connection.", by("max", "component, instance", "process_open_fds / process_max_fds")),
			show("Versions", count, "Processes of each build.", by("count", "component, version", "warren_build_info")),
		}},
	},
}

var agents = board{
	name: "agents", title: "Agents",
	figures: []panel{
		show("RDEAgents", count, "In any phase.", is("", "max(sum by (instance) (warren_controlplane_workloads))")),
		show("Ready", count, "RDEAgents whose agent is connected.", is("", `max(warren_controlplane_workloads{phase="Ready"})`)),
		show("Failed", count, "warren describe NAME says why.", is("", `max(warren_controlplane_workloads{phase="Failed"})`)),
		show("Free TCP ports", count, "Each public TCP service takes one.", is("", `max(warren_controlplane_tcp_ports{state="free"})`)),
	},
	rows: []row{
		{"As the servers see them", []panel{
			show("RDEAgents, by phase", count, "As in their status.", by("max", "phase", "warren_controlplane_workloads")),
			show("Sessions, by gateway", count, "A gateway that has just started has few: agents stay where they are.", by("sum", "instance", "warren_gateway_agents")),
			show("Sessions, by transport", count, "By default, agents move to QUIC when the gateway is distant.", by("sum", "transport", "warren_gateway_agents")),
			show("New sessions", perSecond, "Agents connect when they start, and when they lose a gateway.", by("sum", "transport", rate("warren_gateway_agent_connects_total"))),
			show("Agents turned away", perSecond, "agent_token is usually an agent that has outlived its RDEAgent.",
				by("sum", "reason", rate(`warren_gateway_refusals_total{reason=~"agent_token|agent_limit|other_workload|not_websocket"}`))),
			show("TCP ports", count, "The range of --tcp-ports.", by("max", "state", "warren_controlplane_tcp_ports")),
		}},
		{"The operator, on Kubernetes", []panel{
			show("Reconciliations", perSecond, "One is requeued while a pod starts, or has a problem.", by("sum", "controller, outcome", rate("warren_operator_reconciles_total"))),
			show("Time for a reconciliation", seconds, "Most of it is the API server's.", quantiles("warren_operator_reconcile_seconds")...),
		}},
		{"Agents that are scraped, with --metrics-listen", []panel{
			show("Scraped agents", count, "An agent that runs a command stays connected while that sleeps.",
				is("connected", "sum(max by (instance) (warren_agent_sessions > bool 0))"), is("asleep", "sum(warren_agent_asleep)")),
			show("Attempts to connect", perSecond, "The agent's log has the reason for a failure.", by("sum", "outcome", rate("warren_agent_connects_total"))),
			show("Their services", count, "One is down while nothing listens on its port.", by("sum", "state", "warren_agent_services")),
			show("Their streams", perSecond, "One is refused if its service is down, or not in --allow-ports.", by("sum", "outcome", rate("warren_agent_streams_total"))),
			show("Their open connections", count, "The ten agents with the most.", is("{{instance}}", "topk(10, warren_agent_connections)")),
			show("Their traffic", throughput, "The ten busiest agents, in both directions.",
				is("{{instance}}", "topk(10, "+rate("warren_agent_tunnel_sent_bytes_total")+" + "+rate("warren_agent_tunnel_received_bytes_total")+")")),
		}},
	},
}

var xds = board{
	name: "xds", title: "xDS",
	figures: []panel{
		show("Proxies", count, "Gateways and Envoys that follow a control plane.", is("", "sum(warren_xds_streams)")),
		show("Out of sync", count, "warren describe gateways names them.", is("", "sum(warren_xds_streams_out_of_sync)")),
		show("Gateways with no control plane", count, "They serve from their last configuration.", is("", "sum(1 - warren_gateway_control_plane_connected)")),
	},
	rows: []row{
		{"Pushes", []panel{
			show("Responses", perSecond, "A proxy that rejects one keeps what it had.",
				is("answered", sumRate("warren_xds_push_seconds_count")), is("rejected", sumRate("warren_xds_rejections_total"))),
			show("Time to apply a change", seconds, "Until the proxy has answered.", quantiles("warren_xds_push_seconds")...),
			show("Configuration sent", throughput, "A proxy that connects gets all of it.", by("sum", "instance", rate("warren_xds_sent_bytes_total"))),
		}},
		{"Replicas", []panel{
			show("Proxies, by control plane", count, "A replica that has lost etcd turns its proxies away.", by("sum", "instance", "warren_xds_streams")),
			show("Behind", count, "Either should pass within seconds.",
				is("proxies", "sum(warren_xds_streams_out_of_sync)"), is("RDEAgents' statuses", "max(warren_controlplane_stale_statuses)")),
		}},
	},
}

var sleep = board{
	name: "sleep", title: "Sleep and wake",
	figures: []panel{
		show("Hours saved by RDEAgents", count, "Hours that they spent asleep or suspended in the chosen time, summed.", is("", inRange("warren_controlplane_asleep_seconds_total")+" / 3600")),
		show("Hours saved by Services", count, "Hours that their workloads spent at zero in the chosen time, summed. Each counts once, whatever its replicas.",
			is("", inRange("warren_service_scaler_asleep_seconds_total")+" / 3600")),
		show("Share asleep", ratio, "RDEAgents that are asleep or suspended now.",
			is("", "max(warren_controlplane_workloads_asleep) / max(sum by (instance) (warren_controlplane_workloads))")),
		show("Wakes", count, "Of RDEAgents, in the chosen time.", is("", "round("+inRange(`warren_controlplane_sleep_transitions_total{step="waking"}`)+")")),
	},
	rows: []row{
		{"RDEAgents", []panel{
			show("Asleep and awake", count, "The phases that sleep moves between.", by("max", "phase", `warren_controlplane_workloads{phase=~"Ready|Sleeping|Waking|Suspended"}`)),
			show("Steps", perSecond, "A sleep is cancelled by a connection that comes as it is announced. A dry run spares.", by("sum", "step", rate("warren_controlplane_sleep_transitions_total"))),
			show("Time to wake", seconds, "Until the command had been started, or the pod's agent had connected.", quantiles("warren_controlplane_wake_seconds")...),
			show("Time that users waited", seconds, "Until the service was up.", quantiles("warren_gateway_wake_wait_seconds")...),
			show("Waiting for a wake", count, "Connections and requests that gateways hold.", is("waiting", "sum(warren_gateway_waiting)")),
			show("Users who were not served", perSecond, "warren describe NAME says why a wake failed.",
				by("sum", "reason", rate(`warren_gateway_refusals_total{reason=~"wake_failed|wake_timeout|wake_limit"}`))),
		}},
		{"Annotated Services", []panel{
			show("Services' workloads", count, "Deployments and StatefulSets.", by("sum", "phase", "warren_service_scaler_workloads")),
			show("Services' steps", perSecond, "A sleep is cancelled if any node has seen traffic.", by("sum", "step", rate("warren_service_scaler_transitions_total"))),
			show("Time to wake a Service", seconds, "Until a pod was ready.", quantiles("warren_service_scaler_wake_seconds")...),
			show("The scaler's failures", perSecond, "The Service has an Event for a wake that timed out.",
				is("wake timed out", sumRate("warren_service_scaler_wake_timeouts_total")), is("could not scale", sumRate("warren_service_scaler_failures_total"))),
		}},
	},
}

var coordination = board{
	name: "coordination", title: "Coordination and eBPF",
	figures: []panel{
		show("Leaders", count, "There should be one.", is("", "sum(warren_controlplane_leader)")),
		show("Control planes with etcd", count, "The others serve nothing.", is("", "sum(warren_controlplane_etcd_connected)")),
		show("Nodes with etcd", count, "Daemons that follow the service list.", is("", "sum(warren_node_etcd_connected)")),
		show("Services kept awake", "bool", "True while a node's daemon is silent, or misses traffic.", is("", "max(warren_service_scaler_sleep_blocked)")),
	},
	rows: []row{
		{"The leader and etcd", []panel{
			show("Who leads", count, "Where there is no control plane, a node daemon scales Services.",
				is("{{instance}}", "warren_controlplane_leader"), is("{{instance}}, Services", "warren_service_scaler_leader")),
			show("Elections and failures", perSecond, "An upgrade takes one or two elections. The leader's log explains a failure.",
				is("elections", sumRate("warren_controlplane_leader_terms_total")), is("failures", sumRate("warren_controlplane_leader_failures_total"))),
			show("etcd's database", size, "At its quota, etcd refuses writes.",
				is("size", "max(warren_controlplane_etcd_size_bytes)"), is("quota", "max(warren_controlplane_etcd_quota_bytes)")),
			show("etcd's disk", seconds, "Time to sync its log, in warrend etcd. A slow disk delays every change and wake.", quantiles("etcd_disk_wal_fsync_duration_seconds")...),
		}},
		{"Node daemons", []panel{
			show("Services watched", count, "All nodes should watch the same number.", is("fewest", "min(warren_node_services)"), is("most", "max(warren_node_services)")),
			show("Nodes in trouble", count, "Either keeps every Service awake.", is("missing traffic", "sum(warren_node_blind)"), is("without etcd", "sum(1 - warren_node_etcd_connected)")),
			show("Writes to etcd", perSecond, "Of all nodes.", by("sum", "kind", rate("warren_node_pushed_total"))),
			show("Held packets", perSecond, "A repeated one is a client's retransmission. Those that are lost or over the limit are dropped.",
				by("sum", "outcome", rate("warren_node_held_packets_total")), is("lost", sumRate("warren_node_lost_packets_total"))),
			show("Time held", seconds, "Of the packets that were released.", quantiles("warren_node_hold_seconds")...),
			show("Memory for held packets", size, "On the node with the most.", is("held", "max(warren_node_held_bytes)")),
		}},
	},
}

var core = board{
	name: "core", title: "Core",
	figures: []panel{
		show("API requests", perSecond, "From the CLI, the console and other clients.", is("", sumRate("warren_core_requests_total"))),
		show("Server errors", ratio, "The share of answers with a status from 500.",
			is("", sumRate(`warren_core_requests_total{code="5xx"}`)+" / "+sumRate("warren_core_requests_total"))),
		show("Providers ready", count, "Registered ones, without the built-in.", is("", `min(warren_core_providers{state="ready"})`)),
		show("Providers failing", count, "warren get providers says why.", is("", `max(warren_core_providers{state="failing"})`)),
	},
	rows: []row{
		{"The API", []panel{
			show("Requests, by method", perSecond, "These include the requests for providers.", by("sum", "method", rate("warren_core_requests_total"))),
			show("Requests, by status", perSecond, "503 means that the store or a provider is away.", by("sum", "code", rate("warren_core_requests_total"))),
			show("Time to answer", seconds, "A write waits up to 2 s for the gateways to have it.", quantiles("warren_core_request_seconds")...),
		}},
		{"Operations and queues", []panel{
			show("Operations", perSecond, "One fails if its controller refuses it, or after too many attempts.",
				by("sum", "provider, outcome", rate("warren_core_operations_total")), is("{{provider}} retried", by("sum", "provider", rate("warren_core_operation_retries_total")).expr)),
			show("Time for an operation", seconds, "From its request to its end.", quantiles("warren_core_operation_seconds")...),
			show("Notifications", perSecond, "Changes for the controllers that subscribe.", by("sum", "outcome", rate("warren_core_notifications_total"))),
			show("In the queues", count, "dead has the jobs whose deliveries are used up. other has teams, SSH keys and logins.", by("max", "provider, queue", "warren_core_queue_items")),
			show("Overdue", seconds, "How long the first record has waited for a worker.", by("max", "provider, queue", `warren_core_queue_overdue_seconds{queue!="dead"}`)),
			show("Controllers that answer", count, "Replicas of each provider.", by("sum", "provider", "warren_core_controller_up")),
		}},
		{"Sidecars and signing in", []panel{
			show("Controllers' calls", perSecond, "To their sidecars' store, queue and resources.", by("sum", "grpc_service, outcome", rate("warren_core_sidecar_calls_total"))),
			show("Signing in", perSecond, "The audit log says who was refused, and why.",
				is("with {{with}}", by("sum", "with", rate("warren_signin_logins_total")).expr), is("refused", sumRate("warren_signin_refusals_total")), is("errors", sumRate("warren_signin_errors_total"))),
			show("Logins refreshed", perSecond, "Logins end once the identity provider has failed for 12 hours.", by("sum", "outcome", rate("warren_signin_refreshes_total"))),
		}},
	},
}
