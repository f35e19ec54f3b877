# Stock Envoy in front of the chart's gateways. Install the chart with
#
#   networkPolicy: {envoyFrom: [{podSelector: {matchLabels: {app: warren-envoy}}}]}
#   publicService: {type: None}
#   publicURL: https://dev.example.com
#
# and then:
#
#   warren envoy-bootstrap --out envoy --bind 0.0.0.0 --mounted-at /etc/envoy
#   kubectl -n kuberde create secret generic warren-envoy --from-file envoy
#   kubectl -n kuberde apply -f deploy/envoy/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: warren-envoy
spec:
  replicas: 2
  selector:
    matchLabels: {app: warren-envoy}
  template:
    metadata:
      labels: {app: warren-envoy}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: envoy
          image: envoyproxy/envoy:distroless-v1.40.2
          args: [-c, /etc/envoy/envoy.yaml, --disable-hot-restart]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          readinessProbe:
            tcpSocket: {port: 8443}
          volumeMounts:
            - {name: bootstrap, mountPath: /etc/envoy, readOnly: true}
      volumes:
        - name: bootstrap
          secret: {secretName: warren-envoy, defaultMode: 288} # 0440
---
apiVersion: v1
kind: Service
metadata:
  name: warren-envoy
spec:
  type: LoadBalancer
  # This keeps clients' addresses, which allowFrom needs.
  externalTrafficPolicy: Local
  selector: {app: warren-envoy}
  # This list is not updated automatically: add each TCP service's externalPort.
  ports:
    - {name: https, port: 443, targetPort: 8443}
    - {name: ssh, port: 2222}
