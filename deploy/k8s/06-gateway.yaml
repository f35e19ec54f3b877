# Generated from deploy/helm/warren by "go generate ./deploy". DO NOT EDIT.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: frp-server-gateway
  namespace: "kuberde"
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: warren
      app.kubernetes.io/instance: "frp-server"
      app.kubernetes.io/component: gateway
---
apiVersion: v1
kind: Service
metadata:
  name: "frp-server"
  namespace: "kuberde"
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: gateway
spec:
  selector:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: gateway
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: frp-server-gateway
  namespace: "kuberde"
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: gateway
spec:
  replicas: 2
  # A new gateway is in every node's Service rules before an old one sends its agents away.
  minReadySeconds: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: warren
      app.kubernetes.io/instance: "frp-server"
      app.kubernetes.io/component: gateway
  template:
    metadata:
      labels:
        app.kubernetes.io/name: warren
        app.kubernetes.io/instance: "frp-server"
        app.kubernetes.io/component: gateway
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 50
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
        # This lets the gateway listen on a low externalPort, such as 22.
        sysctls:
          - name: net.ipv4.ip_unprivileged_port_start
            value: "0"
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: warren
              app.kubernetes.io/instance: "frp-server"
              app.kubernetes.io/component: gateway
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
                    app.kubernetes.io/component: gateway
      containers:
        - name: gateway
          image: "warren:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          command: [/warrend, dataplane]
          args:
            - --control-plane=frp-server-controlplane.kuberde.svc:18000
            - --join-token-file=/etc/warren/join/token
            - --bind=0.0.0.0
            - --mesh-port=15443
            - --mesh-advertise=$(POD_IP)
            - --drain-delay=10s
            - --drain-timeout=30s
            - --admin-bind=0.0.0.0
            - --admin-port=9901
            - --log-level=info
            - --log-format=text
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: http, containerPort: 8080}
            - {name: https, containerPort: 8443}
            - {name: mesh, containerPort: 15443}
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
              cpu: 100m
              memory: 128Mi
          volumeMounts:
            - {name: join, mountPath: /etc/warren/join, readOnly: true}
      volumes:
        # The first control plane makes this Secret, and the pod waits for it.
        - name: join
          secret:
            secretName: frp-server-join
