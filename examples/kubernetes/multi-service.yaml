# One pod with three services and a home directory that outlives it.
#
#   kubectl apply -f examples/kubernetes/multi-service.yaml
#   kubectl get rdeagent studio
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata:
  name: studio
spec:
  owner: alice
  # The pod stops after half an hour without use, and the next connection starts it.
  # To keep it awake with nobody connected: /opt/warren/warren-agent hold -- make
  ttl: 30m
  # An editor that was left open does not count as use.
  quietBelow: 4Ki
  services:
    # Gets a port on the gateway. sshd's own login decides who gets in.
    - {name: ssh, port: 2222, protocol: TCP}
    # Open to anyone who has the link.
    - {name: files, port: 3000, protocol: HTTP, access: public}
    # Only for alice, bob and administrators.
    - {name: coder, port: 8080, protocol: HTTP, sharedWith: [bob]}

  workloadContainer:
    # Your own image, which starts all three. They may listen on loopback.
    image: example/studio:1
    resources:
      requests: {cpu: 500m, memory: 1Gi}
      limits: {memory: 4Gi}
    # What a namespace with restricted Pod Security asks for.
    securityContext:
      runAsNonRoot: true
      runAsUser: 1000
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}

  # Mounted as /etc/warren/ssh/authorized_keys. In sshd_config:
  #   AuthorizedKeysCommand /bin/cat /etc/warren/ssh/authorized_keys
  #   AuthorizedKeysCommandUser %u
  sshPublicKeys:
    - ssh-ed25519 REPLACE-WITH-YOUR-KEY alice@laptop

  storage:
    - {name: home, size: 20Gi, mountPath: /home/alice}
  podTemplate:
    spec:
      # Lets user 1000 write to the volume.
      securityContext: {fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
