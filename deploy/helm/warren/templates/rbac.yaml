{{- define "warren.ownRules" -}}
# Keys, tokens and revocations, and the public Service.
- apiGroups: [""]
  resources: [secrets, services]
  verbs: [get, list, watch, create, update, delete]
# Teams, providers, templates and workspaces.
- apiGroups: [frp.byai.io]
  resources: [corerecords]
  verbs: [get, list, watch, create, update, delete]
{{- end }}

{{- define "warren.servedRules" -}}
- apiGroups: [frp.byai.io]
  resources: [rdeagents]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [frp.byai.io]
  resources: [rdeagents/status, workspacetemplates/status]
  verbs: [update]
- apiGroups: [frp.byai.io]
  resources: [workspacetemplates]
  verbs: [list, watch]
# The operator creates these objects for each workspace.
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [apps]
  resources: [deployments/scale]
  verbs: [update]
- apiGroups: [""]
  resources: [configmaps, secrets, persistentvolumeclaims]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch]
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  verbs: [list, create, patch]
# These rights wake the sleeping Services when node.enabled is turned off.
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [get, patch]
{{- if .Values.node.enabled }}
# Annotated Services, and their workloads.
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [services/status]
  verbs: [patch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- define "warren.clusterRules" -}}
{{- if .Values.node.enabled -}}
# Every Ready node must agree before a Service sleeps.
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- include "warren.account" (dict "root" . "component" "controlplane" "own" (include "warren.ownRules" .) "served" (include "warren.servedRules" .) "cluster" (include "warren.clusterRules" .)) }}
{{- if .Values.workspaces.isolate }}
{{- $name := printf "warren:%s:%s-api-endpoints" .Release.Namespace .Release.Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: default
  labels:
    {{- include "warren.labels" (list . "controlplane") | nindent 4 }}
rules:
  # The addresses of the Kubernetes API, which workspaces must not reach.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: default
  labels:
    {{- include "warren.labels" (list . "controlplane") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}-controlplane
    namespace: {{ quote .Release.Namespace }}
{{- end }}
