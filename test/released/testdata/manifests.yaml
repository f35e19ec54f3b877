# The ports are those of site_test.go. Containers and volumes count only on Kubernetes.
apiVersion: frp.byai.io/v1beta1
kind: Team
metadata: {name: blue}
spec: {members: [alice, "group:staff"], namespaces: [blue], workspacesPerUser: 1}
---
apiVersion: frp.byai.io/v1beta1
kind: Team
metadata: {name: red}
spec: {members: [bob], namespaces: [blue], state: Suspended}
---
apiVersion: frp.byai.io/v1beta1
kind: ResourceProvider
metadata: {name: Example.Things}
spec: {address: "127.0.0.1:19405"}
---
apiVersion: frp.byai.io/v1beta1
kind: WorkspaceTemplate
metadata: {name: web, namespace: blue, labels: {frp.byai.io/team: blue}}
spec:
  description: A web app
  parameters:
    - {name: port, type: integer, default: 19409, minimum: 1024, maximum: 65535, description: The app's port}
    - {name: login, type: string, default: dev, maxLength: 20, pattern: "^[a-z]+$"}
    - {name: flavour, type: string, default: plain, enum: [plain, fancy]}
    - {name: ratio, type: number, default: 0.5, minimum: 0, maximum: 2}
    - {name: debug, type: boolean, default: false}
  sharing: {maxAccess: public, extraPorts: 2}
  workload:
    sshUser: ${{ login }}
    services:
      - {name: web, port: "${{ port }}", protocol: HTTP}
      - {name: raw, port: 19409, protocol: TCP, access: public}
---
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata:
  name: studio
  labels: {tier: gold}
  annotations: {example.com/note: "Grüße, <b> & \"quotes\""}
spec:
  owner: alice
  sshUser: dev
  services:
    - {name: raw, port: 19407, protocol: TCP}
    - {name: fixed, port: 19408, protocol: TCP, access: public, externalPort: 19429}
    - {name: private, port: 19409, protocol: TCP, access: owner}
    - {name: files, port: 19407, protocol: HTTP, access: public, allowFrom: [127.0.0.0/8]}
    - {name: code, port: 19408, protocol: HTTP, sharedWith: [bob, "group:staff"], rewriteHost: true}
    - {name: rpc, port: 19409, protocol: HTTP, access: authenticated, appProtocol: h2c}
---
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata: {name: simple, namespace: blue}
spec: {owner: erin@example.com, alias: short, localTarget: "localhost:19407"}
---
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata: {name: pod}
spec:
  owner: alice
  busyAbove: 500m
  services: [{name: raw, port: 19407, protocol: TCP, access: public}]
  workloadContainer:
    name: main
    image: example/studio:1
    env: [{name: MODE, value: test}]
    resources: {requests: {cpu: 500m}, limits: {memory: 4Gi}}
  storage:
    - {name: home, size: 20Gi, mountPath: /home/alice}
    - {name: cache, size: 1Gi, mountPath: /cache, storageClass: fast, reclaimPolicy: Delete}
  podTemplate:
    metadata: {labels: {tier: gold}}
    spec: {securityContext: {fsGroup: 1000}}
---
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata: {name: suspended}
spec:
  owner: bob
  suspended: true
  serverUrl: wss://gateway.example.com/ws
  authSecret: own-token
  services: [{name: raw, port: 19407, protocol: TCP, access: public}]
  workloadContainer: {image: example/studio:1}
---
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata: {name: sleeper}
spec:
  owner: alice
  ttl: 1h
  quietBelow: 4Ki
  services: [{name: raw, port: 19407, protocol: TCP, access: public}]
  workloadContainer: {image: example/studio:1}
  storage: [{name: home, size: 1Gi, mountPath: /home/alice}]
---
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata: {name: left}
spec:
  owner: carol
  services: [{name: raw, port: 19407, protocol: TCP, access: public}]
