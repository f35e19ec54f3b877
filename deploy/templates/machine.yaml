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
    - {name: sshUser, type: string, default: "", maxLength: 64, description: The login name on that machine; by default the one where ssh runs}
  workload:
    sshUser: ${{ sshUser }}
    services:
      - {name: ssh, port: "${{ sshPort }}", protocol: TCP, access: owner}
      - {name: web, port: "${{ webPort }}", protocol: HTTP}
