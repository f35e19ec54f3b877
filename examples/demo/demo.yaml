# The demo fills in the ports that it found free, and applies the result.
# The owner is the user as whom warrend's link signs in.
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata:
  name: demo
spec:
  owner: admin
  services:
    # Its agent runs with --ssh, so this is a shell on this machine.
    - name: ssh
      protocol: SSH
    - name: files
      port: ${FILES_PORT}
      protocol: HTTP
      access: public
    - name: clock
      port: ${CLOCK_PORT}
      protocol: HTTP
      access: public
    # The same file server, for its owner alone.
    - name: private
      port: ${FILES_PORT}
      protocol: HTTP
    - name: echo
      port: ${ECHO_PORT}
      protocol: TCP
      externalPort: ${ECHO_EXTERNAL_PORT}
---
# Its agent runs a command (warren-agent ... -- COMMAND), and so can stop it.
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata:
  name: nap
spec:
  owner: admin
  ttl: ${NAP_TTL}
  services:
    - name: web
      port: ${NAP_PORT}
      protocol: HTTP
      access: public
