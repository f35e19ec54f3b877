# The single-service form. local-target-converted.yaml adds a second service.
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata:
  name: shell
spec:
  owner: alice
  # One TCP service, named "default".
  localTarget: localhost:2222
  workloadContainer:
    image: example/studio:1
