# Without a workloadContainer there is no pod: the agent runs on a machine of
# yours, which needs no open port.
#
#   kubectl apply -f examples/kubernetes/outside-agent.yaml
#   warren token agent desktop > token
#
# Then, on that machine, with --ca-file if the gateway uses Warren's own CA:
#
#   warren-agent --server https://warren.example.com --token-file token --allow-ports 22,3000
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata:
  name: desktop
spec:
  owner: alice
  services:
    # Only these addresses may connect.
    - {name: ssh, port: 22, protocol: TCP, allowFrom: [192.0.2.0/24]}
    - {name: web, port: 3000, protocol: HTTP}
