# The controller with its sidecar. docs/guides/controllers.md has the steps.
apiVersion: v1
kind: ServiceAccount
metadata: {name: databases}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: databases}
rules:
  # This reaches every CoreRecord of the namespace, so give each provider its own.
  - apiGroups: [frp.byai.io]
    resources: [corerecords]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: databases}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: databases}
subjects: [{kind: ServiceAccount, name: databases}]
---
apiVersion: v1
kind: Service
metadata: {name: databases}
spec:
  selector: {app: databases}
  ports: [{port: 18100}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: databases}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 10Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: databases}
spec:
  # Core can have any number of replicas, but this controller's files are on one volume.
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app: databases}}
  template:
    metadata: {labels: {app: databases}}
    spec:
      serviceAccountName: databases
      enableServiceLinks: false
      terminationGracePeriodSeconds: 5
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: databases:1
          env: [{name: SOCKET_DIR, value: /sockets}, {name: DATA_DIR, value: /data}]
          volumeMounts: [{name: sockets, mountPath: /sockets}, {name: data, mountPath: /data}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        - name: core
          image: warren:0.1.0
          args: [core, --provider=Example.Data, --socket-dir=/sockets, --provider-token-file=/provider/token, --bind=0.0.0.0, --admin-bind=0.0.0.0]
          readinessProbe: {httpGet: {path: /readyz, port: 9901}, periodSeconds: 2}
          # Only this container has credentials.
          volumeMounts:
            - {name: sockets, mountPath: /sockets}
            - {name: provider, mountPath: /provider}
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      volumes:
        - {name: sockets, emptyDir: {}}
        - {name: data, persistentVolumeClaim: {claimName: databases}}
        - {name: provider, secret: {secretName: databases}}
        - name: account
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
