# Generated from deploy/helm/warren by "go generate ./deploy". DO NOT EDIT.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/component: controlplane
    app.kubernetes.io/instance: frp-server
    app.kubernetes.io/name: warren
  name: frp-server-controlplane
  namespace: kuberde
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/component: controlplane
    app.kubernetes.io/instance: frp-server
    app.kubernetes.io/name: warren
  name: warren:kuberde:frp-server-controlplane
rules:
  - apiGroups: [frp.byai.io]
    resources: [rdeagents]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [frp.byai.io]
    resources: [rdeagents/status, workspacetemplates/status]
    verbs: [update]
  - apiGroups: [frp.byai.io]
    resources: [workspacetemplates]
    verbs: [list, watch]
  # The operator creates these objects for each workspace.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments/scale]
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps, secrets, persistentvolumeclaims]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create, patch]
  # These rights wake the sleeping Services when node.enabled is turned off.
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/component: controlplane
    app.kubernetes.io/instance: frp-server
    app.kubernetes.io/name: warren
  name: warren:kuberde:frp-server-controlplane
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: warren:kuberde:frp-server-controlplane
subjects:
  - kind: ServiceAccount
    name: frp-server-controlplane
    namespace: "kuberde"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: controlplane
    app.kubernetes.io/instance: frp-server
    app.kubernetes.io/name: warren
  name: frp-server-controlplane
  namespace: kuberde
rules:
  # Keys, tokens and revocations, and the public Service.
  - apiGroups: [""]
    resources: [secrets, services]
    verbs: [get, list, watch, create, update, delete]
  # Teams, providers, templates and workspaces.
  - apiGroups: [frp.byai.io]
    resources: [corerecords]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: warren:kuberde:frp-server-api-endpoints
  namespace: default
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: controlplane
rules:
  # The addresses of the Kubernetes API, which workspaces must not reach.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: controlplane
    app.kubernetes.io/instance: frp-server
    app.kubernetes.io/name: warren
  name: frp-server-controlplane
  namespace: kuberde
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: frp-server-controlplane
subjects:
  - kind: ServiceAccount
    name: frp-server-controlplane
    namespace: "kuberde"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: warren:kuberde:frp-server-api-endpoints
  namespace: default
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: controlplane
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: warren:kuberde:frp-server-api-endpoints
subjects:
  - kind: ServiceAccount
    name: frp-server-controlplane
    namespace: "kuberde"
