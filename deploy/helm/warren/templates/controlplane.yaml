{{- $part := list . "controlplane" }}
{{- $files := include "warren.controlPlaneFiles" . }}
{{- $secrets := include "warren.controlPlaneSecrets" . | fromYaml -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "warren.metadata" $part | nindent 2 }}
data:
  {{- $files | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "warren.metadata" $part | nindent 2 }}
spec:
  selector:
    {{- include "warren.labels" $part | nindent 4 }}
  ports:
    - {name: xds, port: 18000, targetPort: xds}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "warren.metadata" $part | nindent 2 }}
spec:
  replicas: {{ int .Values.controlPlane.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "warren.labels" $part | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "warren.labels" $part | nindent 8 }}
      annotations:
        {{- /* The files are read once, so a change must replace the pods. */}}
        {{- merge (dict "frp.byai.io/config-checksum" (sha256sum $files)) .Values.pods.annotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name }}-controlplane
      {{- include "warren.podSpec" $part | nindent 6 }}
      {{- include "warren.spread" $part | nindent 6 }}
      containers:
        - {{ include "warren.container" $part | indent 10 | trim }}
          command: [/warrend, controlplane]
          args:
            {{- include "warren.args" (list (include "warren.controlPlaneArgs" .) .Values.controlPlane.extraArgs "controlPlane.extraArgs") | nindent 12 }}
          {{- with .Values.etcd.external.userSecret }}
          env:
            - name: WARREN_ETCD_USER
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: username}
          {{- end }}
          ports:
            - {name: xds, containerPort: 18000}
            - {name: admin, containerPort: 9901}
          {{- include "warren.probes" . | nindent 10 }}
          # The port closes on SIGTERM, so the pod leaves the Service first.
          lifecycle:
            preStop:
              sleep: {seconds: 2}
          resources:
            {{- .Values.controlPlane.resources | default dict | toYaml | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/warren/config, readOnly: true}
            {{- range $directory, $_ := $secrets }}
            - {name: {{ $directory }}, mountPath: /etc/warren/{{ $directory }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ .Release.Name }}-controlplane
        {{- range $directory, $secret := $secrets }}
        - name: {{ $directory }}
          secret:
            secretName: {{ quote $secret.name }}
            items:
              {{- range $secret.keys }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
        {{- end }}
---
{{ include "warren.disruptionBudget" $part }}
