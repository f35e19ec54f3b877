{{- if .Values.ingress.enabled }}
{{- $hosts := include "warren.hosts" . -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "warren.metadata" (list . "gateway") | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: {{ $hosts }}
      {{- with include "warren.tlsSecret" . }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    {{- range fromJsonArray $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ quote $.Release.Name }}
                port: {name: http}
    {{- end }}
{{- end }}
