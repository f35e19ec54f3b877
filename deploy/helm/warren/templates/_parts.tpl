{{/* All components share these helpers. Each takes (list ROOT COMPONENT). */}}

{{- define "warren.labels" -}}
{{- $root := first . -}}
app.kubernetes.io/name: warren
app.kubernetes.io/instance: {{ quote $root.Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "warren.metadata" -}}
{{- $root := first . -}}
name: {{ $root.Release.Name }}-{{ last . }}
namespace: {{ quote $root.Release.Namespace }}
labels:
  {{- include "warren.labels" . | nindent 2 }}
{{- end }}

{{- define "warren.podMetadata" -}}
labels:
  {{- include "warren.labels" . | nindent 2 }}
{{- with (first .).Values.pods.annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "warren.podSpec" -}}
{{- $values := (first .).Values -}}
{{- /* A Service named warren-admin would set WARREN_ADMIN_PORT, which sets --admin-port. */ -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
  {{- if eq (last .) "gateway" }}
  # This lets the gateway listen on a low externalPort, such as 22.
  sysctls:
    - name: net.ipv4.ip_unprivileged_port_start
      value: "0"
  {{- end }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $values.pods $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/*
Spreading is only preferred, so one node is enough. Zones are not a second constraint, because the
scheduler would then spread nothing over nodes that lack the label.
*/}}
{{- define "warren.spread" -}}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "warren.labels" . | nindent 8 }}
    {{- if ne (last .) "etcd" }}
    matchLabelKeys: [pod-template-hash]
    {{- end }}
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 50
        podAffinityTerm:
          topologyKey: topology.kubernetes.io/zone
          labelSelector:
            matchLabels:
              {{- include "warren.labels" . | nindent 14 }}
{{- end }}

{{- define "warren.container" -}}
{{- $root := first . -}}
name: {{ last . }}
image: {{ include "warren.image" $root | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    {{- if eq (last .) "node" }}
    add: [BPF, PERFMON, NET_ADMIN, NET_RAW]
    {{- end }}
{{- end }}

{{- define "warren.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "warren.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "warren.labels" . | nindent 6 }}
{{- end }}

{{/* These take the root context. */}}

{{- define "warren.serverArgs" -}}
- --admin-bind=0.0.0.0
- --admin-port=9901
{{ include "warren.logArgs" . }}
{{- end }}

{{- define "warren.logArgs" -}}
- --log-level={{ .Values.log.level }}
- --log-format={{ .Values.log.format }}
{{- end }}

{{- define "warren.installationArgs" -}}
- --namespace={{ .Release.Namespace }}
- --installation={{ .Release.Name }}
{{- with .Values.workspaces.namespaces }}
- --watch-namespaces={{ join "," . }}
{{- end }}
{{- end }}

{{/* The liveness probe tolerates many failures, because a restart ends people's sessions. */}}
{{- define "warren.probes" -}}
readinessProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 2
  timeoutSeconds: 2
livenessProbe:
  httpGet: {path: /healthz, port: admin}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{/*
Takes (list ARGS EXTRA NAME): the chart's arguments as YAML, and the user's from the value NAME.
The user's arguments may not repeat a flag, because ports, probes and policies would keep the old value.
*/}}
{{- define "warren.args" -}}
{{- $own := index . 0 }}
{{- $own }}
{{- range index . 1 }}
{{- $flag := splitList "=" . | first }}
{{- range fromYamlArray $own }}
{{- if eq $flag (splitList "=" . | first) }}
{{- fail (printf "%s has %s, which the chart sets; see values.yaml for what can be changed" (last $) $flag) }}
{{- end }}
{{- end }}
- {{ replace "$" "$$" . | quote }}
{{- end }}
{{- end }}
