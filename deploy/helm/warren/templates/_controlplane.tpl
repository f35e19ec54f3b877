{{/* These helpers build the control plane's flags and files. Each takes the root context. */}}

{{- define "warren.controlPlaneArgs" -}}
- --kubernetes
{{ include "warren.installationArgs" . }}
- --listen=:18000
- --xds-advertise={{ .Release.Name }}-controlplane.{{ .Release.Namespace }}.svc:18000
- --domain={{ .Values.domain }}
- --public-url={{ include "warren.publicURL" . }}
- --http-port=8080
- --https-port=8443
- --tcp-ports={{ .Values.tcpPorts }}
- --reserved-ports={{ list (include "warren.publicPort" .) "9901" "15443" | uniq | join "," }}
{{- with .Values.defaultTCPAccess | default (empty .Values.oidc.issuer | ternary "" "owner") }}
- --default-tcp-access={{ . }}
{{- end }}
{{- if .Values.oidc.issuer }}
{{- include "warren.oidcArgs" .Values.oidc }}
{{- end }}
{{- with .Values.publicService.host }}
- {{ print "--tcp-host=" . | quote }}
{{- end }}
{{- if include "warren.tlsSecret" . }}
- --tls-cert=/etc/warren/tls/tls.crt
- --tls-key=/etc/warren/tls/tls.key
{{- end }}
- --agent-image={{ include "warren.image" . }}
- --isolate-pods={{ .Values.workspaces.isolate }}
- --check-isolation={{ .Values.networkPolicy.enabled }}
{{- with .Values.workspaces.allowEgress }}
- {{ join "," . | print "--allow-egress=" | quote }}
{{- end }}
{{- $external := .Values.etcd.external }}
{{- $reserved := list (include "warren.tlsSecret" .) .Values.oidc.secretName $external.certificateSecret $external.userSecret $external.nodeCertificateSecret $external.nodeUserSecret }}
{{- with compact $reserved | uniq }}
- --reserved-secrets={{ join "," . }}
{{- end }}
- --wake-timeout={{ .Values.sleep.wakeTimeoutSeconds | int }}s
- --sleep-dry-run={{ .Values.sleep.dryRun }}
{{- if .Values.workspaces.podDefaults }}
- --pod-defaults=/etc/warren/config/pod-defaults.yaml
{{- end }}
{{- if ne .Values.publicService.type "None" }}
- --public-service=/etc/warren/config/public-service.yaml
{{- end }}
{{- if .Values.node.enabled }}
- --scale-services
- --keep-awake={{ .Values.node.keepAwake }}
{{- end }}
{{ include "warren.etcdArgs" . }}
{{- if not .Values.etcd.external.endpoints }}
- --etcd-certificates
{{- end }}
{{ include "warren.serverArgs" . }}
{{- end }}

{{/* This takes the values under oidc. Kubernetes reads $$ as $, and a list flag is CSV. */}}
{{- define "warren.oidcArgs" -}}
{{- range $flag, $value := dict "issuer" .issuer "client-id" .clientID "owner-claim" .ownerClaim "groups-claim" .groupsClaim }}
- {{ printf "--oidc-%s=%s" $flag $value | replace "$" "$$" | quote }}
{{- end }}
{{- range $flag, $list := dict "allowed-groups" .allowedGroups "allowed-domains" .allowedDomains "admin-groups" .adminGroups "admin-users" .adminUsers }}
{{- range $list }}
- {{ replace `"` `""` . | printf `--oidc-%s="%s"` $flag | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
{{- if .allowEveryone }}
- --oidc-allow-everyone
{{- end }}
{{- if .trustEmail }}
- --oidc-trust-email
{{- end }}
{{- if .secretName }}
- --oidc-client-secret-file=/etc/warren/oidc/clientSecret
{{- end }}
{{- if .caSecret }}
- --oidc-ca-file=/etc/warren/oidc-ca/ca.crt
{{- end }}
{{- end }}

{{/* The user's Secrets, by directory under /etc/warren. The keys are named so that a missing key causes an Event on the pod. */}}
{{- define "warren.controlPlaneSecrets" -}}
{{- with include "warren.tlsSecret" . }}
tls: {name: {{ quote . }}, keys: [tls.crt, tls.key]}
{{- end }}
{{- with .Values.oidc.secretName }}
oidc: {name: {{ quote . }}, keys: [clientSecret]}
{{- end }}
{{- with .Values.oidc.caSecret }}
oidc-ca: {name: {{ quote . }}, keys: [ca.crt]}
{{- end }}
{{- include "warren.etcdSecrets" . }}
{{- end }}

{{- define "warren.controlPlaneFiles" -}}
{{- $files := dict }}
{{- with .Values.workspaces.podDefaults }}
{{- $_ := set $files "pod-defaults.yaml" (print (toYaml .) "\n") }}
{{- end }}
{{- if ne .Values.publicService.type "None" }}
{{- $_ := set $files "public-service.yaml" (print (include "warren.publicService" .) "\n") }}
{{- end }}
{{- toYaml $files }}
{{- end }}

{{/* The operator creates this Service and adds the TCP ports, so that Helm never sees a conflicting change. */}}
{{- define "warren.publicService" -}}
{{- $service := .Values.publicService }}
{{- $port := include "warren.publicPort" . | atoi }}
{{- $isNodePort := and (eq $service.type "NodePort") (ge $port 30000) (le $port 32767) -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-public
  namespace: {{ quote .Release.Namespace }}
  {{- with $service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  externalTrafficPolicy: {{ $service.externalTrafficPolicy }}
  {{- end }}
  {{- with $service.loadBalancerClass }}
  loadBalancerClass: {{ quote . }}
  {{- end }}
  {{- with $service.sourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector:
    {{- include "warren.labels" (list . "gateway") | nindent 4 }}
  ports:
    - name: https
      protocol: TCP
      port: {{ $port }}
      targetPort: {{ ternary 8080 8443 $service.endsTLS }}
      {{- if $isNodePort }}
      nodePort: {{ $port }}
      {{- end }}
    {{- if and $service.quic (not $service.endsTLS) }}
    - name: quic
      protocol: UDP
      port: {{ $port }}
      targetPort: 8443
      {{- if $isNodePort }}
      nodePort: {{ $port }}
      {{- end }}
    {{- end }}
{{- end }}
