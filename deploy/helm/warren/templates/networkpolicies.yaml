{{- define "warren.networkPolicy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "warren.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "warren.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- /* An empty list of peers would admit everyone. */}}
    {{- $values := (first .).Values }}
    {{- with $values.networkPolicy.adminFrom | default (and $values.monitoring.serviceMonitors (include "warren.usualPrometheus" . | fromYamlArray)) }}
    - ports: [{port: 9901}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}

{{- define "warren.usualPrometheus" -}}
- namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  podSelector: {matchLabels: {app.kubernetes.io/name: prometheus}}
{{- end }}

{{- define "warren.peer" -}}
- podSelector:
    matchLabels:
      {{- include "warren.labels" . | nindent 6 }}
{{- end }}

{{- if .Values.networkPolicy.enabled -}}
{{ include "warren.networkPolicy" (list . "controlplane") }}
    - ports: [{port: 18000}]
      from:
        {{- include "warren.peer" (list . "gateway") | nindent 8 }}
        {{- with .Values.networkPolicy.envoyFrom }}{{ toYaml . | nindent 8 }}{{ end }}
---
{{ include "warren.networkPolicy" (list . "gateway") }}
    - ports: [{port: 15443}]
      from:
        {{- include "warren.peer" (list . "gateway") | nindent 8 }}
        {{- with .Values.networkPolicy.envoyFrom }}{{ toYaml . | nindent 8 }}{{ end }}
    # An externalPort can be any port but the admin and the mesh port, which are TCP.
    - ports:
        - {port: 1, endPort: 9900}
        - {port: 9902, endPort: 15442}
        - {port: 15444, endPort: 65535}
        - {port: 1, endPort: 65535, protocol: UDP}
{{- if not .Values.etcd.external.endpoints }}
---
{{ include "warren.networkPolicy" (list . "etcd") }}
    - ports: [{port: 2379}]
      from:
        {{- include "warren.peer" (list . "controlplane") | nindent 8 }}
    - ports: [{port: 2379}, {port: 2380}]
      from:
        {{- include "warren.peer" (list . "etcd") | nindent 8 }}
    {{- if .Values.node.enabled }}
    # Node daemons are on the host's network, where no pod selector matches. Mutual TLS guards the port.
    - ports: [{port: 2379}]
      {{- with .Values.node.etcdFrom }}
      from:
        {{- range . }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
