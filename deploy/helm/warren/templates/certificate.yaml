{{- if .Values.tls.issuerRef -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "warren.metadata" (list . "gateway") | nindent 2 }}
spec:
  secretName: {{ include "warren.tlsSecret" . }}
  dnsNames: {{ include "warren.hosts" . }}
  privateKey:
    algorithm: ECDSA
  issuerRef:
    {{- toYaml .Values.tls.issuerRef | nindent 4 }}
{{- end }}
