{{/*
Takes a dict of root, component and annotations, and lists of rules in YAML: own for the
release's namespace, served for wherever RDEAgents are, and optionally cluster for what is in no namespace.
*/}}
{{- define "warren.account" -}}
{{- $release := .root.Release }}
{{- $account := printf "%s-%s" $release.Name .component }}
{{- $labels := include "warren.labels" (list .root .component) | fromYaml }}
{{- $common := dict "labels" $labels }}
{{- with .annotations }}{{ $_ := set $common "annotations" . }}{{ end }}

{{- /* Outside the release's namespace, a name must tell installations apart. */}}
{{- $long := printf "warren:%s:%s" $release.Namespace $account }}
{{- $roles := list (dict "kind" "Role" "rules" .own "metadata" (dict "name" $account "namespace" $release.Namespace)) }}
{{- range .root.Values.workspaces.namespaces }}
{{- $roles = append $roles (dict "kind" "Role" "rules" $.served "metadata" (dict "name" $long "namespace" .)) }}
{{- end }}
{{- with list (ternary .served "" (empty .root.Values.workspaces.namespaces)) .cluster | compact }}
{{- $roles = append $roles (dict "kind" "ClusterRole" "rules" (join "\n" .) "metadata" (dict "name" $long)) }}
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  {{- merge (dict "name" $account "namespace" $release.Namespace) $common | toYaml | nindent 2 }}
{{- range $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata:
  {{- merge .metadata $common | toYaml | nindent 2 }}
rules:
  {{- .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  {{- merge .metadata $common | toYaml | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .metadata.name }}
subjects:
  - kind: ServiceAccount
    name: {{ $account }}
    namespace: {{ quote $release.Namespace }}
{{- end }}
{{- end }}
