# Generated from deploy/helm/warren by "go generate ./deploy". DO NOT EDIT.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: frp-server-etcd
  namespace: "kuberde"
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: etcd
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: warren
      app.kubernetes.io/instance: "frp-server"
      app.kubernetes.io/component: etcd
---
apiVersion: v1
kind: Service
metadata:
  name: frp-server-etcd
  namespace: "kuberde"
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: etcd
spec:
  clusterIP: None
  # Members must find each other to become ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: etcd
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: frp-server-etcd
  namespace: "kuberde"
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: etcd
spec:
  replicas: 1
  serviceName: frp-server-etcd
  # A new member waits until all the others answer.
  podManagementPolicy: Parallel
  # Everything in etcd can be rebuilt, and a later installation could not use any of it.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  selector:
    matchLabels:
      app.kubernetes.io/name: warren
      app.kubernetes.io/instance: "frp-server"
      app.kubernetes.io/component: etcd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: warren
        app.kubernetes.io/instance: "frp-server"
        app.kubernetes.io/component: etcd
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: warren
              app.kubernetes.io/instance: "frp-server"
              app.kubernetes.io/component: etcd
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: warren
                    app.kubernetes.io/instance: "frp-server"
                    app.kubernetes.io/component: etcd
      containers:
        - name: etcd
          image: "warren:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          command: [/warrend, etcd]
          args:
            - --members=frp-server-etcd-0=https://frp-server-etcd-0.frp-server-etcd.kuberde.svc:2380
            - --data-dir=/var/lib/etcd
            - --cert-dir=/etc/warren/etcd
            - --client-ca-file=/etc/warren/etcd-node/client-cas.crt
            - --bind=0.0.0.0
            - --admin-bind=0.0.0.0
            - --admin-port=9901
            - --log-level=info
            - --log-format=text
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: admin, containerPort: 9901}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: certificate, mountPath: /etc/warren/etcd, readOnly: true}
            - {name: client-cas, mountPath: /etc/warren/etcd-node, readOnly: true}
      volumes:
        # The first control plane makes these Secrets, and the pod waits for them.
        - name: client-cas
          secret:
            secretName: frp-server-etcd-node
            items: [{key: client-cas.crt, path: client-cas.crt}]
        - name: certificate
          secret:
            secretName: frp-server-etcd
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: "4Gi"
