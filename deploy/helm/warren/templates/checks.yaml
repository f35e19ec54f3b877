{{- /* This file checks what values.schema.json cannot express clearly. It renders nothing. */}}
{{- $values := .Values }}
{{- $service := $values.publicService }}
{{- $external := $values.etcd.external }}
{{- $url := include "warren.publicURL" . | urlParse }}

{{- if not (regexMatch "^[a-z]([-a-z0-9]*[a-z0-9])?$" .Release.Name) }}
{{- fail (printf "the release name %q also names a Service, so it must start with a letter and have no dots" .Release.Name) }}
{{- end }}
{{- /* NAME-etcd and a hash of 11 characters must fit into a label. */}}
{{- if gt (len .Release.Name) 47 }}
{{- fail (printf "the release name has %d characters; at most 47 leave room for the names made from it" (len .Release.Name)) }}
{{- end }}

{{- $range := splitList "-" $values.tcpPorts }}
{{- if or (gt (first $range | atoi) (last $range | atoi)) (gt (last $range | atoi) 65535) }}
{{- fail (printf "tcpPorts %q must be a rising range within 1-65535, such as 2000-2999" $values.tcpPorts) }}
{{- end }}
{{- if or (regexMatch ":0*$" $url.host) (gt (regexFind ":[0-9]+$" $url.host | trimPrefix ":" | atoi) 65535) }}
{{- fail "the port in publicURL must be within 1-65535" }}
{{- end }}

{{- $label := "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?" }}
{{- $name := printf `^%s(\.%[1]s)*$` $label }}
{{- $host := print $name "|^[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*$" }}
{{- if or (not (regexMatch $name $values.domain)) (regexMatch "^[0-9.]+$" $values.domain) }}
{{- fail (printf "domain %q must be a DNS name such as dev.example.com, because each HTTP service gets a subdomain" $values.domain) }}
{{- end }}
{{- if not (regexMatch $host $url.hostname) }}
{{- fail (printf "publicURL %q must be a scheme, a host and perhaps a port, such as https://warren.example.com" $values.publicURL) }}
{{- end }}
{{- if and $service.host (not (regexMatch $host $service.host)) }}
{{- fail (printf "publicService.host %q must be a DNS name or an IP address, without a port" $service.host) }}
{{- end }}

{{- $octet := "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])" }}
{{- $cidr := printf `^%s(\.%[1]s){3}/(3[0-2]|[12]?[0-9])$|^[0-9a-fA-F]*:[0-9a-fA-F:]+/(12[0-8]|1[01][0-9]|[1-9]?[0-9])$` $octet }}
{{- range $value, $list := dict "trustedProxies" $values.trustedProxies "publicService.sourceRanges" $service.sourceRanges "node.etcdFrom" $values.node.etcdFrom "workspaces.allowEgress" $values.workspaces.allowEgress }}
{{- range $list }}
{{- if not (regexMatch $cidr .) }}
{{- fail (printf "%s has %q, which is not a CIDR such as 10.0.0.0/24" $value .) }}
{{- end }}
{{- end }}
{{- end }}

{{- if and $values.tls.secretName $values.tls.issuerRef }}
{{- fail "set tls.secretName or tls.issuerRef, not both" }}
{{- end }}
{{- if and (or $values.tls.issuerRef $values.ingress.enabled) (regexMatch "^[0-9.]+$|:" $url.hostname) }}
{{- fail "with tls.issuerRef or ingress.enabled, the host in publicURL must be a DNS name" }}
{{- end }}
{{- if and (or $values.ingress.enabled $service.endsTLS) (ne $url.scheme "https") }}
{{- fail "with ingress.enabled or publicService.endsTLS, publicURL must start with https://" }}
{{- end }}

{{- range list "clientID" "secretName" "caSecret" "allowedGroups" "allowedDomains" "allowEveryone" "trustEmail" "adminGroups" "adminUsers" }}
{{- if and (get $values.oidc .) (not $values.oidc.issuer) }}
{{- fail (printf "oidc.%s needs oidc.issuer" .) }}
{{- end }}
{{- end }}
{{- if and $values.oidc.issuer (not $values.oidc.clientID) }}
{{- fail "oidc.issuer needs oidc.clientID" }}
{{- end }}
{{- if and $values.oidc.issuer (ne $url.scheme "https") (ne $url.hostname "localhost") }}
{{- fail "with oidc.issuer, publicURL must start with https://" }}
{{- end }}
{{- $restricted := or $values.oidc.allowedGroups $values.oidc.allowedDomains }}
{{- if and $values.oidc.issuer (not $restricted) (not $values.oidc.allowEveryone) }}
{{- fail "oidc.issuer needs a rule for who may sign in: oidc.allowedGroups, oidc.allowedDomains, or oidc.allowEveryone if every account of the provider is to be a user" }}
{{- end }}
{{- if and $restricted $values.oidc.allowEveryone }}
{{- fail "set oidc.allowEveryone, or oidc.allowedGroups and oidc.allowedDomains, not both" }}
{{- end }}

{{- if and $values.proxyProtocol (not $values.trustedProxies) }}
{{- fail "proxyProtocol needs trustedProxies, the addresses of the load balancer" }}
{{- end }}
{{- if $values.ingress.enabled }}
{{- if not $values.trustedProxies }}
{{- fail "ingress.enabled needs trustedProxies, the addresses of the Ingress controller, or gateways take it for the client" }}
{{- end }}
{{- if $values.proxyProtocol }}
{{- fail "proxyProtocol would refuse the Ingress controller, which sends no PROXY header; turn off one of them" }}
{{- end }}
{{- if and (ne $service.type "None") (not $service.host) }}
{{- fail "with ingress.enabled the domain leads to the Ingress, which carries no TCP services: set publicService.host to a name for the public Service, or publicService.type to None" }}
{{- end }}
{{- end }}

{{- range list "loadBalancerClass" "sourceRanges" "endsTLS" }}
{{- if and (get $service .) (ne $service.type "LoadBalancer") }}
{{- fail (printf "publicService.%s needs publicService.type LoadBalancer, not %s" . $service.type) }}
{{- end }}
{{- end }}

{{- if and $values.networkPolicy.adminFrom (not $values.networkPolicy.enabled) }}
{{- fail "networkPolicy.adminFrom needs networkPolicy.enabled; without it every pod reaches the admin port" }}
{{- end }}

{{- if and $values.monitoring.withoutAlerts (not $values.monitoring.alerts) }}
{{- fail "monitoring.withoutAlerts needs monitoring.alerts" }}
{{- end }}

{{- if and $values.node.keepAwake (not $values.node.enabled) }}
{{- fail "node.keepAwake needs node.enabled; without it nothing wakes a Service" }}
{{- end }}
{{- if and $values.node.etcdFrom (or (not $values.networkPolicy.enabled) $external.endpoints) }}
{{- fail "node.etcdFrom is for the NetworkPolicy of the chart's own etcd; it needs networkPolicy.enabled and no etcd.external.endpoints" }}
{{- end }}

{{- if and $values.workspaces.allowEgress (not $values.workspaces.isolate) }}
{{- fail "workspaces.allowEgress needs workspaces.isolate; without it a pod reaches everything" }}
{{- end }}

{{- range $own, $node := dict "certificateSecret" "nodeCertificateSecret" "userSecret" "nodeUserSecret" }}
{{- if and $values.node.enabled (get $external $own) (has (get $external $node) (list "" (get $external $own))) }}
{{- fail (printf "node daemons must not have the control plane's credentials for etcd: set etcd.external.%s to those of a user that is limited as docs/guides/kubernetes.md says" $node) }}
{{- end }}
{{- end }}
{{- range list "caSecret" "certificateSecret" "userSecret" "nodeCertificateSecret" "nodeUserSecret" }}
{{- if and (get $external .) (not $external.endpoints) }}
{{- fail (printf "etcd.external.%s needs etcd.external.endpoints" .) }}
{{- end }}
{{- end }}
{{- if and $external.endpoints (or (ne (int $values.etcd.members) 1) $values.etcd.storageClass) }}
{{- fail "with etcd.external.endpoints the chart runs no etcd; leave out etcd.members and etcd.storageClass" }}
{{- end }}
{{- range $external.endpoints }}
{{- if ne (hasPrefix "https:" .) (first $external.endpoints | hasPrefix "https:") }}
{{- fail "etcd.external.endpoints must be all https:// or all http://" }}
{{- end }}
{{- if and (hasPrefix "http:" .) (or $external.caSecret $external.certificateSecret $external.nodeCertificateSecret) }}
{{- fail "etcd.external.caSecret and certificateSecret need https:// endpoints" }}
{{- end }}
{{- end }}
