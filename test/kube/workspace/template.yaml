# A template whose image has its own sshd and code-server, which start-workspace runs.
apiVersion: frp.byai.io/v1beta1
kind: WorkspaceTemplate
metadata:
  name: python
spec:
  description: Python 3 with pip and venv, over SSH and in the browser
  parameters:
    - {name: cpu, type: number, default: 1, minimum: 0.25, maximum: 8, description: Cores}
    - {name: memory, type: integer, default: 4, minimum: 1, maximum: 32, description: GiB of memory}
    - {name: disk, type: integer, default: 10, minimum: 1, maximum: 200, description: GiB for the home directory; it can only grow}
    - {name: idle, type: string, default: 30m, enum: [15m, 30m, 2h, 8h], description: Time without use before it sleeps}
    - {name: sshKey, type: string, default: "", maxLength: 2048, description: A public key for SSH beside the owner's own}
  workload:
    ttl: ${{ idle }}
    # An editor that was left open does not count as use, but an unattended build does.
    quietBelow: 4Ki
    busyAbove: 200m
    services:
      - {name: ssh, port: 2222, protocol: TCP, access: owner}
      - {name: files, port: 3000, protocol: HTTP}
      - {name: coder, port: 8080, protocol: HTTP}
    sshUser: dev
    sshPublicKeys: ["${{ sshKey }}"]
    workloadContainer:
      image: warren-workspace:python
      resources:
        requests: {cpu: 250m, memory: 1Gi}
        limits: {cpu: "${{ cpu }}", memory: "${{ memory }}Gi"}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
    storage:
      - {name: home, size: "${{ disk }}Gi", mountPath: /home/dev}
    podTemplate:
      spec:
        securityContext: {fsGroup: 1000}
