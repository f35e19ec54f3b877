# docs/guides/kubernetes.md shows how these go together.

# One image serves the control planes, the gateways, etcd, the node daemons and the agents.
image:
  repository: warren
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. Workspaces need their own, in workspaces.podDefaults.
  pullSecrets: []

# Subdomains of this serve workloads.
domain: localhost
# Where people reach Warren. Services' URLs take its scheme and port.
# Default: https://DOMAIN, or for localhost http://localhost:8080, a port-forward.
publicURL: ""
# The range from which TCP and UDP services get their ports.
tcpPorts: 2000-2999
# The access of TCP and UDP services that state none: public, authenticated or owner.
# Default: owner. Without oidc.issuer, one that is named ssh or has an externalPort is public.
defaultTCPAccess: ""

# The identity provider with which people sign in; see docs/guides/signin.md. Its redirect URI
# is the public URL and /auth/callback.
oidc:
  issuer: ""
  clientID: ""
  # A Secret with the key clientSecret. Default: a public client.
  secretName: ""
  # A Secret with ca.crt. Default: the image's CA bundle.
  caSecret: ""
  ownerClaim: email
  groupsClaim: groups
  # Set at least one of the two lists, or allowEveryone, to say who may sign in. With both lists, a
  # user must be in both.
  allowedGroups: []
  allowedDomains: []
  allowEveryone: false
  # Accept an e-mail address that the provider has not verified.
  trustEmail: false
  adminGroups: []
  adminUsers: []

# The certificate for DOMAIN and *.DOMAIN. With neither value, Warren's own CA issues it.
tls:
  # A Secret with tls.crt and tls.key.
  secretName: ""
  # A cert-manager issuer, such as {kind: ClusterIssuer, name: letsencrypt}.
  issuerRef: {}

# The Service through which clients outside the cluster reach HTTPS and every TCP or UDP service's port.
publicService:
  # LoadBalancer, NodePort, ClusterIP, or None for no such Service.
  type: LoadBalancer
  # The host in TCP and UDP services' addresses. Default: the domain.
  host: ""
  annotations: {}
  loadBalancerClass: ""
  # CIDRs that the load balancer admits. Default: all.
  sourceRanges: []
  # Local keeps clients' addresses, which allowFrom needs. Cluster hides them.
  externalTrafficPolicy: Local
  # Also open the HTTPS port for UDP. Some load balancers cannot mix protocols.
  quic: true
  # The load balancer ends TLS on the HTTPS port and passes on plain HTTP. No QUIC then.
  endsTLS: false

# An Ingress that ends TLS for HTTP services, agents and the API.
ingress:
  enabled: false
  className: ""
  annotations: {}

# CIDRs of the proxies that are trusted to report a client's address.
trustedProxies: []
# Require a PROXY header from the trusted proxies.
proxyProtocol: false

workspaces:
  # Serve the RDEAgents of these namespaces only, with no cluster-wide rights. Default: all.
  namespaces: []
  # A partial pod template with defaults that each RDEAgent's own podTemplate overrides.
  podDefaults: {}
  # Give each pod a NetworkPolicy that admits no connection, and keeps it from private networks.
  isolate: true
  # Further CIDRs that isolated pods may reach, such as your company's.
  allowEgress: []

# For RDEAgents with a ttl (docs/guides/sleep.md), and with node.enabled for annotated Services.
sleep:
  # How long a connection waits for a workload to wake. Allow for pulling its image.
  wakeTimeoutSeconds: 300
  # Only report which idle workloads would sleep, and leave them running.
  dryRun: false

controlPlane:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  # More flags for warrend controlplane, each as --name=value.
  extraArgs: []

gateway:
  replicas: 2
  # How long a stopping gateway still accepts users, until load balancers have noticed.
  drainDelaySeconds: 10
  # How long open connections, such as SSH sessions, may go on after that.
  drainTimeoutSeconds: 30
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  # More flags for warrend dataplane, such as --access-log=-.
  extraArgs: []

# A daemon on every node, with which annotated Services sleep; see docs/guides/scale-to-zero.md.
node:
  # The release's namespace must admit privileged pods.
  enabled: false
  # Wake every Service, and let none sleep.
  keepAwake: false
  # The port for /metrics and the probes. It is on the node's own network, and has no login.
  adminPort: 9902
  # 127.0.0.1, or 0.0.0.0 for all of the node's addresses.
  adminBind: 127.0.0.1
  # CIDRs from which etcd's NetworkPolicy admits the daemons: the nodes' addresses, which
  # on an overlay network include their tunnels'. Default: all, under mutual TLS.
  etcdFrom: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  # More flags for warrend node, such as --pod-hook=xdp-generic.
  extraArgs: []

etcd:
  # 1 or 3. To change members, size or storageClass later, see docs/guides/kubernetes.md.
  members: 1
  size: 4Gi
  # Default: the cluster's default class.
  storageClass: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  # With endpoints, the chart runs no etcd.
  external:
    endpoints: []
    # A Secret with ca.crt. Default: the image's CA bundle.
    caSecret: ""
    # A Secret with tls.crt and tls.key, a client certificate.
    certificateSecret: ""
    # A Secret with username and password.
    userSecret: ""
    # The same two Secrets for the node daemons, whose user in etcd needs far fewer rights.
    nodeCertificateSecret: ""
    nodeUserSecret: ""

networkPolicy:
  # Close etcd, xDS, the mesh port and the admin port to other pods.
  enabled: true
  # NetworkPolicy peers that may reach the admin port (9901), such as Prometheus. Default: none, or
  # with monitoring.serviceMonitors the Prometheus Operator's pods in the namespace monitoring.
  adminFrom: []
  # NetworkPolicy peers that may reach xDS and the mesh port, such as the Envoy of
  # docs/guides/envoy.md.
  envoyFrom: []

# See docs/guides/monitoring.md. serviceMonitors and alerts need the Prometheus Operator.
monitoring:
  # Create ServiceMonitors. Node daemons get one only if node.adminBind is 0.0.0.0.
  serviceMonitors: false
  # Create a PrometheusRule with all alerts except those that are named in withoutAlerts.
  alerts: false
  withoutAlerts: []
  # The labels by which your Prometheus selects ServiceMonitors and rules, such as {release:
  # kube-prometheus-stack}.
  labels: {}
  # A ConfigMap for Grafana's sidecar. One release's dashboards show all installations.
  dashboards: false
  dashboardLabels: {grafana_dashboard: "1"}

# For all of Warren's own pods, but not workspaces. Node daemons ignore nodeSelector and
# tolerations, since every node needs one.
pods:
  annotations: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

log:
  # debug, info, warn or error.
  level: info
  # text or json.
  format: text
