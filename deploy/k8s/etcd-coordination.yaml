# Scale annotated Services to zero, with no gateways and no control plane: a daemon on
# every node, and an etcd in which the daemons elect a leader. See docs/guides/scale-to-zero.md.
# Use either this or the chart's node.enabled, not both.
---
apiVersion: v1
kind: Namespace
metadata:
  name: scale-to-zero
  labels:
    # The daemon needs the host's network, its cgroups and four capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
# Every node holds the account's token, and RBAC cannot limit which fields a patch changes. Without
# this policy, one node could run any pod in any namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: scale-to-zero-controller
  labels: {app: scale-to-zero-controller}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments, statefulsets]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [services/status]}
  matchConditions:
    - name: daemon
      expression: request.userInfo.username == 'system:serviceaccount:scale-to-zero:scale-to-zero-controller'
  # Each pair holds a map before and after the change, and the keys that may differ. Listing only
  # the allowed keys also protects fields that a later Kubernetes adds.
  variables:
    - name: isWorkload
      expression: request.resource.group == 'apps'
    - name: pairs
      expression: >-
        [
          [dyn(oldObject.metadata), dyn(object.metadata), dyn(['annotations', 'generation', 'managedFields'])],
          [
            dyn(oldObject.metadata.?annotations.orValue({})), dyn(object.metadata.?annotations.orValue({})),
            dyn(variables.isWorkload ? ['scale-to-zero/previous-replicas'] : [])
          ],
          [dyn(oldObject.spec), dyn(object.spec), dyn(variables.isWorkload ? ['replicas'] : [])],
          [dyn(oldObject.status), dyn(object.status), dyn(variables.isWorkload ? [] : ['conditions'])]
        ]
    - name: withinLimits
      expression: >-
        variables.pairs.all(p,
          p[0].all(key, key in p[2] || key in p[1]) &&
          p[1].all(key, key in p[2] || (key in p[0] && p[0][key] == p[1][key])))
  validations:
    - expression: "!variables.isWorkload || variables.withinLimits"
      reason: Forbidden
      message: the daemon may change only spec.replicas and the annotation scale-to-zero/previous-replicas
    - expression: variables.isWorkload || variables.withinLimits
      reason: Forbidden
      message: the daemon may change only a Service's status.conditions
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: scale-to-zero-controller
  labels: {app: scale-to-zero-controller}
spec:
  policyName: scale-to-zero-controller
  validationActions: [Deny]
---
# RBAC cannot limit a create to one name either. A Secret of another type could yield a token that
# never expires.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: scale-to-zero-secret
  labels: {app: scale-to-zero-controller}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}
  matchConditions:
    - name: daemon
      expression: request.userInfo.username == 'system:serviceaccount:scale-to-zero:scale-to-zero-controller'
  validations:
    - expression: object.metadata.name == 'scale-to-zero-etcd' && object.type == 'Opaque'
      reason: Forbidden
      message: the daemon may make only the Opaque Secret scale-to-zero-etcd
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: scale-to-zero-secret
  labels: {app: scale-to-zero-controller}
spec:
  policyName: scale-to-zero-secret
  validationActions: [Deny]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: scale-to-zero-controller
  namespace: scale-to-zero
  labels: {app: scale-to-zero-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: scale-to-zero-controller
  labels: {app: scale-to-zero-controller}
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: scale-to-zero-controller
  labels: {app: scale-to-zero-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: scale-to-zero-controller}
subjects:
  - {kind: ServiceAccount, name: scale-to-zero-controller, namespace: scale-to-zero}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: scale-to-zero-controller
  namespace: scale-to-zero
  labels: {app: scale-to-zero-controller}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [scale-to-zero-etcd]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: scale-to-zero-controller
  namespace: scale-to-zero
  labels: {app: scale-to-zero-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: scale-to-zero-controller}
subjects:
  - {kind: ServiceAccount, name: scale-to-zero-controller, namespace: scale-to-zero}
---
apiVersion: v1
kind: Service
metadata:
  name: etcd-coordination
  namespace: scale-to-zero
  labels: {app: etcd-coordination}
spec:
  clusterIP: None
  # Members must find each other to become ready.
  publishNotReadyAddresses: true
  selector: {app: etcd-coordination}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd-coordination
  namespace: scale-to-zero
  labels: {app: etcd-coordination}
spec:
  replicas: 3
  serviceName: etcd-coordination
  # A new member waits until all the others answer.
  podManagementPolicy: Parallel
  # Everything in etcd can be rebuilt, and a later installation could not use any of it. etcd still
  # needs volumes, because two members that lose their data together cannot rejoin the third.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  selector:
    matchLabels: {app: etcd-coordination}
  template:
    metadata:
      labels: {app: etcd-coordination}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      # Spreading is only preferred, so one node is enough.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: etcd-coordination}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels: {app: etcd-coordination}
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
            - --members=etcd-coordination-0=https://etcd-coordination-0.etcd-coordination.scale-to-zero.svc:2380
            - --members=etcd-coordination-1=https://etcd-coordination-1.etcd-coordination.scale-to-zero.svc:2380
            - --members=etcd-coordination-2=https://etcd-coordination-2.etcd-coordination.scale-to-zero.svc:2380
            - --data-dir=/var/lib/etcd
            - --cert-dir=/etc/warren/etcd
            - --bind=0.0.0.0
            - --admin-bind=0.0.0.0
            - --admin-port=9901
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
            requests: {cpu: 50m, memory: 128Mi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: certificate, mountPath: /etc/warren/etcd, readOnly: true}
      volumes:
        # The first daemon makes this Secret, and the pod waits for it.
        - name: certificate
          secret:
            secretName: scale-to-zero-etcd
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: etcd-coordination
  namespace: scale-to-zero
  labels: {app: etcd-coordination}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: etcd-coordination}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: scale-to-zero-controller
  namespace: scale-to-zero
  labels: {app: scale-to-zero-controller}
spec:
  # Two daemons on one node would share its hooks and its admin port.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  selector:
    matchLabels: {app: scale-to-zero-controller}
  template:
    metadata:
      labels: {app: scale-to-zero-controller}
    spec:
      serviceAccountName: scale-to-zero-controller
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
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: node
          image: "warren:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, NET_ADMIN, NET_RAW]
          command: [/warrend, node]
          args:
            - --scaler
            - --etcd-certificates-for=etcd-coordination
            - --cgroup=/host/cgroup
            - --admin-port=9902
          env:
            - name: HOSTNAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: ETCD_ENDPOINTS
              value: "https://etcd-coordination-0.etcd-coordination.scale-to-zero.svc:2379,\
                https://etcd-coordination-1.etcd-coordination.scale-to-zero.svc:2379,\
                https://etcd-coordination-2.etcd-coordination.scale-to-zero.svc:2379"
            - {name: SYNC_INTERVAL, value: 1s}
            - {name: USE_ETCD_COORDINATION, value: "true"}
          # The admin port has no login, so it stays on the node's loopback.
          ports:
            - {name: admin, containerPort: 9902}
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
            requests: {cpu: 50m, memory: 64Mi}
          volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        # For the embedded etcd, with USE_ETCD_COORDINATION=false.
        - name: tmp
          emptyDir: {}
