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
# What a workspace is made of.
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
  verbs: [get, list, watch, patch]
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
