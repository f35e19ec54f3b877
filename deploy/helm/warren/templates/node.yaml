{{- define "warren.nodeArgs" -}}
- --cgroup=/host/cgroup
{{ include "warren.etcdArgs" . }}
{{- if not .Values.etcd.external.endpoints }}
- --etcd-ca-file=/etc/warren/etcd/ca.crt
- --etcd-cert-file=/etc/warren/etcd/tls.crt
- --etcd-key-file=/etc/warren/etcd/tls.key
{{- end }}
- {{ print "--admin-bind=" .Values.node.adminBind | quote }}
- --admin-port={{ int .Values.node.adminPort }}
{{ include "warren.logArgs" . }}
{{- end }}

{{- if .Values.node.enabled }}
{{- $part := list . "node" }}
{{- /* The daemons see the values with their own credentials in place of the control plane's. */}}
{{- $asNode := dict "Release" .Release "Values" (deepCopy .Values) }}
{{- $external := $asNode.Values.etcd.external }}
{{- $_ := set $external "certificateSecret" $external.nodeCertificateSecret }}
{{- $_ := set $external "userSecret" $external.nodeUserSecret }}
{{- $secrets := include "warren.etcdSecrets" $asNode | fromYaml }}
{{- if not .Values.etcd.external.endpoints }}
{{- /* The first control plane makes this Secret, and the pod waits for it. */}}
{{- $secrets = dict "etcd" (dict "name" (print .Release.Name "-etcd-node") "keys" (list "ca.crt" "tls.crt" "tls.key")) }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "warren.metadata" $part | nindent 2 }}
spec:
  # Two daemons on one node would share its hooks and its admin port.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  selector:
    matchLabels:
      {{- include "warren.labels" $part | nindent 6 }}
  template:
    metadata:
      {{- include "warren.podMetadata" $part | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      # Nothing sleeps while a Ready node has no daemon, unless that node is exempt.
      tolerations:
        - operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: kubernetes.io/os, operator: In, values: [linux]}
                  - {key: scale-to-zero/exempt, operator: NotIn, values: ["true"]}
      securityContext:
        # Kubernetes gives added capabilities to no other user.
        runAsUser: 0
        runAsGroup: 0
        seccompProfile:
          type: RuntimeDefault
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.pods.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      containers:
        - {{ include "warren.container" $part | indent 10 | trim }}
          command: [/warrend, node]
          args:
            {{- include "warren.args" (list (include "warren.nodeArgs" $asNode) .Values.node.extraArgs "node.extraArgs") | nindent 12 }}
          env:
            - name: HOSTNAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- with $external.userSecret }}
            - name: WARREN_ETCD_USER
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: username}
            {{- end }}
          ports:
            - {name: admin, containerPort: {{ int .Values.node.adminPort }}}
          readinessProbe:
            httpGet: {host: 127.0.0.1, path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {host: 127.0.0.1, path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- .Values.node.resources | default dict | toYaml | nindent 12 }}
          volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
            {{- range $directory, $_ := $secrets }}
            - {name: {{ $directory }}, mountPath: /etc/warren/{{ $directory }}, readOnly: true}
            {{- end }}
      volumes:
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- range $directory, $secret := $secrets }}
        - name: {{ $directory }}
          secret:
            secretName: {{ quote $secret.name }}
            items:
              {{- range $secret.keys }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
        {{- end }}
{{- end }}
