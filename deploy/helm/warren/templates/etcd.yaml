{{- if not .Values.etcd.external.endpoints }}
{{- $part := list . "etcd" }}
{{- $members := list }}
{{- range $name, $host := include "warren.etcdMembers" . | fromJson }}
{{- $members = append $members (printf "%s=https://%s:2380" $name $host) }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "warren.metadata" $part | nindent 2 }}
spec:
  clusterIP: None
  # Members must find each other to become ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "warren.labels" $part | nindent 4 }}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "warren.metadata" $part | nindent 2 }}
spec:
  replicas: {{ int .Values.etcd.members }}
  serviceName: {{ .Release.Name }}-etcd
  # A new member waits until all the others answer.
  podManagementPolicy: Parallel
  # Everything in etcd can be rebuilt, and a later installation could not use any of it.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  selector:
    matchLabels:
      {{- include "warren.labels" $part | nindent 6 }}
  template:
    metadata:
      {{- include "warren.podMetadata" $part | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      {{- include "warren.podSpec" $part | nindent 6 }}
      {{- include "warren.spread" $part | nindent 6 }}
      containers:
        - {{ include "warren.container" $part | indent 10 | trim }}
          command: [/warrend, etcd]
          args:
            - --members={{ join "," $members }}
            - --data-dir=/var/lib/etcd
            - --cert-dir=/etc/warren/etcd
            - --client-ca-file=/etc/warren/etcd-node/client-cas.crt
            - --bind=0.0.0.0
            {{- include "warren.serverArgs" . | nindent 12 }}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: admin, containerPort: 9901}
          {{- include "warren.probes" . | nindent 10 }}
          resources:
            {{- .Values.etcd.resources | default dict | toYaml | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: certificate, mountPath: /etc/warren/etcd, readOnly: true}
            - {name: client-cas, mountPath: /etc/warren/etcd-node, readOnly: true}
      volumes:
        # The first control plane makes these Secrets, and the pod waits for them.
        - name: client-cas
          secret:
            secretName: {{ .Release.Name }}-etcd-node
            items: [{key: client-cas.crt, path: client-cas.crt}]
        - name: certificate
          secret:
            secretName: {{ .Release.Name }}-etcd
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.etcd.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.etcd.size }}
---
{{ include "warren.disruptionBudget" $part }}
{{- end }}
