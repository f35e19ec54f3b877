{{- define "warren.gatewayArgs" -}}
- --control-plane={{ .Release.Name }}-controlplane.{{ .Release.Namespace }}.svc:18000
- --join-token-file=/etc/warren/join/token
- --bind=0.0.0.0
- --mesh-port=15443
- --mesh-advertise=$(POD_IP)
- --drain-delay={{ int .Values.gateway.drainDelaySeconds }}s
- --drain-timeout={{ int .Values.gateway.drainTimeoutSeconds }}s
{{- with .Values.trustedProxies }}
- {{ join "," . | print "--trusted-proxies=" | quote }}
{{- end }}
{{- if .Values.proxyProtocol }}
- --proxy-protocol
{{- end }}
{{ include "warren.serverArgs" . }}
{{- end }}

{{- $part := list . "gateway" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "warren.labels" $part | nindent 4 }}
spec:
  selector:
    {{- include "warren.labels" $part | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "warren.metadata" $part | nindent 2 }}
spec:
  replicas: {{ int .Values.gateway.replicas }}
  # A new gateway is in every node's Service rules before an old one sends its agents away.
  minReadySeconds: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "warren.labels" $part | nindent 6 }}
  template:
    metadata:
      {{- include "warren.podMetadata" $part | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add .Values.gateway.drainDelaySeconds .Values.gateway.drainTimeoutSeconds 10 }}
      {{- include "warren.podSpec" $part | nindent 6 }}
      {{- include "warren.spread" $part | nindent 6 }}
      containers:
        - {{ include "warren.container" $part | indent 10 | trim }}
          command: [/warrend, dataplane]
          args:
            {{- include "warren.args" (list (include "warren.gatewayArgs" .) .Values.gateway.extraArgs "gateway.extraArgs") | nindent 12 }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: http, containerPort: 8080}
            - {name: https, containerPort: 8443}
            - {name: mesh, containerPort: 15443}
            - {name: admin, containerPort: 9901}
          {{- include "warren.probes" . | nindent 10 }}
          resources:
            {{- .Values.gateway.resources | default dict | toYaml | nindent 12 }}
          volumeMounts:
            - {name: join, mountPath: /etc/warren/join, readOnly: true}
      volumes:
        # The first control plane makes this Secret, and the pod waits for it.
        - name: join
          secret:
            secretName: {{ .Release.Name }}-join
---
{{ include "warren.disruptionBudget" $part }}
