# The demo fills in the ports that it found free, and applies the result.
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata:
  name: demo
spec:
  owner: alice
  services:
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
  owner: alice
  ttl: ${NAP_TTL}
  services:
    - name: web
      port: ${NAP_PORT}
      protocol: HTTP
      access: public
