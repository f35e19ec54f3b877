# Your own sshd and web app, behind one tunnel. With `warrend up` running:
#
#   warren apply -f examples/studio.yaml
#   WARREN_TOKEN=$(warren token agent studio) warren-agent --server http://localhost:8080
#
# The first command prints the addresses, and so does `warren describe studio`.
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata:
  name: studio
spec:
  # The owner and the name make the host names: web.user-alice-studio.localhost
  owner: alice
  services:
    - name: ssh
      # Where the service listens on the agent's machine, on loopback.
      port: 22
      # TCP is routed by port. Without an identity provider, anyone who reaches the
      # gateway can connect to "ssh", and sshd's own login decides who gets in.
      # Add `externalPort: 2222` to choose the gateway's port; otherwise one is
      # allocated, and then kept.
      protocol: TCP

    - name: web
      port: 3000
      # HTTP is routed by host name.
      protocol: HTTP
      # Without this line only the owner gets in, with a token:
      #   curl -H "Warren-Token: $(warren token user alice)" URL
      access: public
      # For a dev server that accepts no Host but localhost:
      # rewriteHost: true
