{{/* These helpers give the installation's addresses. Each takes the root context. */}}

{{- define "warren.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "warren.publicURL" -}}
{{- if .Values.publicURL -}}
{{ trimSuffix "/" .Values.publicURL }}
{{- else if and (eq .Values.domain "localhost") (not .Values.ingress.enabled) (not .Values.publicService.endsTLS) -}}
http://localhost:8080
{{- else -}}
https://{{ .Values.domain }}
{{- end }}
{{- end }}

{{- define "warren.publicHost" -}}
{{ (include "warren.publicURL" . | urlParse).hostname }}
{{- end }}

{{/* The public Service's HTTPS port. It follows the public URL, so that the URLs in status lead there. */}}
{{- define "warren.publicPort" -}}
{{- $url := include "warren.publicURL" . | urlParse }}
{{- $port := regexFind ":[0-9]+$" $url.host | trimPrefix ":" | atoi }}
{{- if and $port (eq $url.scheme "https") (not .Values.ingress.enabled) }}{{ $port }}{{ else }}443{{ end }}
{{- end }}

{{/* The hosts that a certificate and an Ingress must cover, as a JSON list. */}}
{{- define "warren.hosts" -}}
{{- $hosts := list .Values.domain (print "*." .Values.domain) }}
{{- $public := include "warren.publicHost" . }}
{{- /* Let's Encrypt refuses a name that the wildcard beside it covers. */}}
{{- if not (has (regexReplaceAll "^[^.]+" $public "*") $hosts) }}
{{- $hosts = append $hosts $public }}
{{- end }}
{{- $hosts | uniq | toJson }}
{{- end }}

{{/* The Secret with the HTTPS certificate, or nothing for the built-in CA. */}}
{{- define "warren.tlsSecret" -}}
{{- if .Values.tls.issuerRef }}{{ .Release.Name }}-tls{{ else }}{{ .Values.tls.secretName }}{{ end }}
{{- end }}

{{/* The chart's etcd members, as a JSON object from name to host. */}}
{{- define "warren.etcdMembers" -}}
{{- $members := dict }}
{{- range until (int .Values.etcd.members) }}
{{- $name := printf "%s-etcd-%d" $.Release.Name . }}
{{- $_ := set $members $name (printf "%s.%s-etcd.%s.svc" $name $.Release.Name $.Release.Namespace) }}
{{- end }}
{{- toJson $members }}
{{- end }}
