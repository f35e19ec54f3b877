{{/* These helpers connect control planes and node daemons to etcd. Each takes the root context. */}}

{{- define "warren.etcdArgs" -}}
{{- $external := .Values.etcd.external }}
{{- if $external.endpoints -}}
- {{ join "," $external.endpoints | print "--etcd-endpoints=" | quote }}
{{- if $external.caSecret }}
- --etcd-ca-file=/etc/warren/etcd-ca/ca.crt
{{- end }}
{{- if $external.certificateSecret }}
- --etcd-cert-file=/etc/warren/etcd-client/tls.crt
- --etcd-key-file=/etc/warren/etcd-client/tls.key
{{- end }}
{{- if $external.userSecret }}
- --etcd-password-file=/etc/warren/etcd-user/password
{{- end }}
{{- else }}
{{- $endpoints := list }}
{{- range include "warren.etcdMembers" . | fromJson }}
{{- $endpoints = append $endpoints (printf "https://%s:2379" .) }}
{{- end -}}
- --etcd-endpoints={{ join "," $endpoints }}
{{- end }}
{{- end }}

{{/* The Secrets for an external etcd, by directory under /etc/warren. */}}
{{- define "warren.etcdSecrets" -}}
{{- with .Values.etcd.external.caSecret }}
etcd-ca: {name: {{ quote . }}, keys: [ca.crt]}
{{- end }}
{{- with .Values.etcd.external.certificateSecret }}
etcd-client: {name: {{ quote . }}, keys: [tls.crt, tls.key]}
{{- end }}
{{- with .Values.etcd.external.userSecret }}
etcd-user: {name: {{ quote . }}, keys: [password]}
{{- end }}
{{- end }}
