# For warren apply. The address is that of the Service in kubernetes.yaml.
apiVersion: frp.byai.io/v1beta1
kind: ResourceProvider
metadata:
  name: Example.Data
spec:
  address: databases.databases.svc:18100
