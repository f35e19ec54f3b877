# Apply this over local-target.yaml. The pod is not restarted.
apiVersion: frp.byai.io/v1beta1
kind: RDEAgent
metadata:
  name: shell
spec:
  owner: alice
  services:
    # A port on the gateway belongs to a service's name, so "default" keeps it.
    - {name: default, port: 2222, protocol: TCP, access: public}
    - {name: files, port: 3000, protocol: HTTP}
  workloadContainer:
    image: example/studio:1
