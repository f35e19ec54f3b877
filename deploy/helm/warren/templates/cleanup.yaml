{{- /* Helm deletes what it rendered. This hook then deletes what the control plane made, except Secrets and claims. */}}

{{- define "warren.cleanupOwnRules" -}}
- apiGroups: [""]
  resources: [services]
  verbs: [list, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
{{- end }}

{{- define "warren.cleanupServedRules" -}}
# The RDEAgents stay after an uninstall, so their status must stop saying that they are ready.
- apiGroups: [frp.byai.io]
  resources: [rdeagents]
  verbs: [list]
- apiGroups: [frp.byai.io]
  resources: [rdeagents/status]
  verbs: [patch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list, delete]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [list, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
{{- if .Values.node.enabled }}
# Nothing else would wake the Services that sleep.
- apiGroups: [apps]
  resources: [deployments, statefulsets]
  verbs: [get, list, patch]
{{- end }}
{{- end }}

{{- $part := list . "cleanup" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- include "warren.account" (dict "root" . "component" "cleanup" "annotations" $hook "own" (include "warren.cleanupOwnRules" .) "served" (include "warren.cleanupServedRules" .)) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "warren.metadata" $part | nindent 2 }}
  annotations:
    {{- merge (dict "helm.sh/hook-weight" "1") $hook | toYaml | nindent 4 }}
spec:
  backoffLimit: 1
  # The deadline is within Helm's five minutes, so that Helm sees a failure and deletes the roles
  # above.
  activeDeadlineSeconds: 280
  # A failed Job stays for a day, for its log.
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      {{- include "warren.podMetadata" $part | nindent 6 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-cleanup
      restartPolicy: Never
      {{- include "warren.podSpec" $part | nindent 6 }}
      containers:
        - {{ include "warren.container" $part | indent 10 | trim }}
          command: [/warrend, cleanup]
          args:
            {{- include "warren.installationArgs" . | nindent 12 }}
            {{- if .Values.node.enabled }}
            - --wake-services
            {{- end }}
          resources:
            {{- .Values.controlPlane.resources | default dict | toYaml | nindent 12 }}
