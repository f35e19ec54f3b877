# Generated from deploy/helm/warren by "go generate ./deploy". DO NOT EDIT.
---
apiVersion: v1
kind: Namespace
metadata:
  name: kuberde
  labels:
    pod-security.kubernetes.io/enforce: restricted
