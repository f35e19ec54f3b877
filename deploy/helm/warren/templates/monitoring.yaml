{{- $monitoring := .Values.monitoring }}
{{- /* The dashboards and the rules tell installations apart by this label. */}}
{{- $job := printf "warren/%s/%s" .Release.Namespace .Release.Name }}

{{- /* Takes (list ROOT NAME LABELS), where LABELS are those by which Prometheus or Grafana finds the object. */}}
{{- define "warren.monitoringMetadata" -}}
{{- $root := first . -}}
name: {{ $root.Release.Name }}-{{ index . 1 }}
namespace: {{ quote $root.Release.Namespace }}
labels:
  {{- merge (include "warren.labels" (list $root "monitoring") | fromYaml) (last .) | toYaml | nindent 2 }}
{{- end }}

{{- if $monitoring.serviceMonitors }}
{{- $components := list "controlplane" "gateway" }}
{{- if not .Values.etcd.external.endpoints }}
{{- $components = append $components "etcd" }}
{{- end }}
{{- if and .Values.node.enabled (ne .Values.node.adminBind "127.0.0.1") }}
{{- $components = append $components "node" }}
{{- end }}
{{- range $component := $components }}
{{- $part := list $ $component }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ printf "%s-metrics-%s" $.Release.Name $component | trunc 63 }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "warren.labels" $part | nindent 4 }}
spec:
  clusterIP: None
  # A process that is not ready must be scraped too, because its metrics say why.
  publishNotReadyAddresses: true
  selector:
    {{- include "warren.labels" $part | nindent 4 }}
  ports:
    - {name: admin, port: {{ eq $component "node" | ternary (int $.Values.node.adminPort) 9901 }}, targetPort: admin}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "warren.monitoringMetadata" (list $ $component $monitoring.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "warren.labels" $part | nindent 6 }}
  endpoints:
    - port: admin
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ quote $job }}}
        - {action: replace, targetLabel: component, replacement: {{ $component }}}
        - {action: replace, targetLabel: instance, sourceLabels: [{{ eq $component "node" | ternary "__meta_kubernetes_pod_node_name" "__meta_kubernetes_pod_name" }}]}
{{- end }}
{{- end }}

{{- if $monitoring.alerts }}
{{- $groups := (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $known := list }}
{{- $kept := list }}
{{- range $group := $groups }}
{{- $rules := list }}
{{- range $rule := $group.rules }}
{{- $known = append $known $rule.alert }}
{{- if not (has $rule.alert $monitoring.withoutAlerts) }}
{{- /* Without this filter, two installations would raise each other's alerts. */}}
{{- $rules = append $rules (set $rule "expr" (printf "(%s)\nand on (job) up{job=%q}" $rule.expr $job)) }}
{{- end }}
{{- end }}
{{- if $rules }}
{{- $kept = append $kept (set $group "rules" $rules) }}
{{- end }}
{{- end }}
{{- range $monitoring.withoutAlerts }}
{{- if not (has . $known) }}
{{- fail (printf "monitoring.withoutAlerts has %s, which is none of: %s" . (join ", " $known)) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "warren.monitoringMetadata" (list . "alerts" $monitoring.labels) | nindent 2 }}
spec:
  groups:
    {{- toYaml $kept | nindent 4 }}
{{- end }}

{{- if $monitoring.dashboards }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "warren.monitoringMetadata" (list . "dashboards" $monitoring.dashboardLabels) | nindent 2 }}
data:
  {{- (.Files.Glob "files/*.json").AsConfig | nindent 2 }}
{{- end }}
