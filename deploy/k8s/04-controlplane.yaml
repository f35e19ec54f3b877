# Generated from deploy/helm/warren by "go generate ./deploy". DO NOT EDIT.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: frp-server-controlplane
  namespace: "kuberde"
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: controlplane
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: warren
      app.kubernetes.io/instance: "frp-server"
      app.kubernetes.io/component: controlplane
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: frp-server-controlplane
  namespace: "kuberde"
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: controlplane
data:
  public-service.yaml: |
    apiVersion: v1
    kind: Service
    metadata:
      name: frp-server-public
      namespace: "kuberde"
    spec:
      type: LoadBalancer
      externalTrafficPolicy: Local
      selector:
        app.kubernetes.io/name: warren
        app.kubernetes.io/instance: "frp-server"
        app.kubernetes.io/component: gateway
      ports:
        - name: https
          protocol: TCP
          port: 443
          targetPort: 8443
        - name: quic
          protocol: UDP
          port: 443
          targetPort: 8443
---
apiVersion: v1
kind: Service
metadata:
  name: frp-server-controlplane
  namespace: "kuberde"
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: controlplane
spec:
  selector:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: controlplane
  ports:
    - {name: xds, port: 18000, targetPort: xds}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: frp-server-controlplane
  namespace: "kuberde"
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: controlplane
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: warren
      app.kubernetes.io/instance: "frp-server"
      app.kubernetes.io/component: controlplane
  template:
    metadata:
      labels:
        app.kubernetes.io/name: warren
        app.kubernetes.io/instance: "frp-server"
        app.kubernetes.io/component: controlplane
      annotations:
        frp.byai.io/config-checksum: 9c4e48ae4f4f408b995abf3b836b094e74d0b6c1ded70f481fa3e2acbf99cf38
    spec:
      serviceAccountName: frp-server-controlplane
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
              app.kubernetes.io/component: controlplane
          matchLabelKeys: [pod-template-hash]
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
                    app.kubernetes.io/component: controlplane
      containers:
        - name: controlplane
          image: "warren:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          command: [/warrend, controlplane]
          args:
            - --kubernetes
            - --namespace=kuberde
            - --installation=frp-server
            - --listen=:18000
            - --xds-advertise=frp-server-controlplane.kuberde.svc:18000
            - --domain=localhost
            - --public-url=http://localhost:8080
            - --http-port=8080
            - --https-port=8443
            - --tcp-ports=2000-2999
            - --reserved-ports=443,9901,15443
            - --agent-image=warren:0.1.0
            - --isolate-pods=true
            - --check-isolation=true
            - --wake-timeout=300s
            - --sleep-dry-run=false
            - --public-service=/etc/warren/config/public-service.yaml
            - --etcd-endpoints=https://frp-server-etcd-0.frp-server-etcd.kuberde.svc:2379
            - --etcd-certificates
            - --admin-bind=0.0.0.0
            - --admin-port=9901
            - --log-level=info
            - --log-format=text
          ports:
            - {name: xds, containerPort: 18000}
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
          # The port closes on SIGTERM, so the pod leaves the Service first.
          lifecycle:
            preStop:
              sleep: {seconds: 2}
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          volumeMounts:
            - {name: config, mountPath: /etc/warren/config, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: frp-server-controlplane
