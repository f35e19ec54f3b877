# For a machine of the user's own, on which they run the agent.
apiVersion: frp.byai.io/v1beta1
kind: WorkspaceTemplate
metadata:
  name: machine
spec:
  description: SSH and one web app on a machine of your own
  parameters:
    - {name: sshPort, type: integer, default: 22, minimum: 1, maximum: 65535}
    - {name: webPort, type: integer, default: 3000, minimum: 1, maximum: 65535}
  workload:
    services:
      - {name: ssh, port: "${{ sshPort }}", protocol: TCP}
      - {name: web, port: "${{ webPort }}", protocol: HTTP}
