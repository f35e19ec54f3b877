# Generated from deploy/helm/warren by "go generate ./deploy". DO NOT EDIT.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: frp-server-controlplane
  namespace: "kuberde"
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: controlplane
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: warren
      app.kubernetes.io/instance: "frp-server"
      app.kubernetes.io/component: controlplane
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 18000}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: warren
              app.kubernetes.io/instance: "frp-server"
              app.kubernetes.io/component: gateway
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: frp-server-gateway
  namespace: "kuberde"
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: gateway
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: warren
      app.kubernetes.io/instance: "frp-server"
      app.kubernetes.io/component: gateway
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 15443}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: warren
              app.kubernetes.io/instance: "frp-server"
              app.kubernetes.io/component: gateway
    # An externalPort can be any port but the admin and the mesh port, which are TCP.
    - ports:
        - {port: 1, endPort: 9900}
        - {port: 9902, endPort: 15442}
        - {port: 15444, endPort: 65535}
        - {port: 1, endPort: 65535, protocol: UDP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: frp-server-etcd
  namespace: "kuberde"
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "frp-server"
    app.kubernetes.io/component: etcd
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: warren
      app.kubernetes.io/instance: "frp-server"
      app.kubernetes.io/component: etcd
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 2379}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: warren
              app.kubernetes.io/instance: "frp-server"
              app.kubernetes.io/component: controlplane
    - ports: [{port: 2379}, {port: 2380}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: warren
              app.kubernetes.io/instance: "frp-server"
              app.kubernetes.io/component: etcd
